#include "policy/busy.h"

/* The memory of the processes that have been traced, in bytes. */
struct listed {
	uint64_t leased;
	uint64_t computing;
	uint64_t drawing;
	bool any_computes; /* outside the leases */
};

static uint64_t less(uint64_t amount, uint64_t part)
{
	return amount > part ? amount - part : 0;
}

static bool has(const struct bitset *positions, size_t position)
{
	return position < BITSET_SIZE && bitset_has(positions, position);
}

static struct listed add_up(const struct device *device, const struct process_owners *owners)
{
	struct listed listed = { 0 };

	for (size_t i = 0; i < device->process_count; i++) {
		const struct device_process *process = &device->processes[i];
		uint64_t size = process->memory == UNKNOWN ? 0 : MIN(process->memory, device->memory.total);

		if (has(&owners->untraced, i) || process->serves)
			continue;
		if (has(&owners->leased, i)) {
			listed.leased += size;
		} else if (process->computes) {
			listed.computing += size;
			listed.any_computes = true;
		} else {
			listed.drawing += size;
		}
	}
	return listed;
}

struct outside_use judge_outside_use(const struct device *device, const struct process_owners *owners,
				     uint64_t booked)
{
	const struct memory *memory = &device->memory;
	struct listed listed = add_up(device, owners);
	struct outside_use use = { .busy = listed.any_computes };

	if (memory->total == UNKNOWN || memory->free == UNKNOWN) {
		use.share = use.busy ? WHOLE : 0;
		return use;
	}

	/* Older drivers count their reserve as used, and it runs to some 2% of a card. */
	uint64_t reserved = memory->reserved == UNKNOWN ? memory->total / 50 : memory->reserved;
	uint64_t bookable = device_bookable_memory(device);
	uint64_t used = less(memory->total, memory->free);
	uint64_t unlisted = less(used, reserved + listed.leased + listed.computing + listed.drawing);
	uint64_t unused_bookings = less(memory_of_share(booked, bookable), listed.leased);
	uint64_t unexplained = memory->counts_others ? 0 : less(unlisted, unused_bookings);
	uint64_t threshold = device->drives_display ? BUSY_THRESHOLD_WITH_DISPLAY : BUSY_THRESHOLD;

	/* The host fills unified and coherent memory with things of its own. */
	if (listed.drawing + unexplained > threshold && !memory->unified && !memory->coherent) {
		use.busy = true;
		use.counts_graphics = listed.drawing > unexplained;
		use.unexplained = use.counts_graphics && unexplained <= threshold ? 0 : unexplained;
	}

	uint64_t unbookable = memory->total - bookable;
	uint64_t outside = memory->counts_others
				   ? used
				   : MIN(reserved + listed.computing + listed.drawing + unexplained, used);

	/* Only what leases are seen to use is theirs: RAM that is promised twice can freeze the host. */
	if (memory->unified)
		use.share = MIN(share_of_memory(less(used, listed.leased), bookable), WHOLE);
	else if (use.busy)
		use.share = MIN(share_of_memory(less(outside, unbookable), bookable), WHOLE);
	return use;
}

bool is_outside_user(const struct device *device, size_t position, const struct process_owners *owners,
		     struct outside_use use)
{
	const struct device_process *process = &device->processes[position];

	return !has(&owners->leased, position) && !has(&owners->untraced, position) && !process->serves &&
	       (process->computes || use.counts_graphics);
}
