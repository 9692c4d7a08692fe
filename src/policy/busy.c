#include "policy/busy.h"

static uint64_t less(uint64_t amount, uint64_t part)
{
	return amount > part ? amount - part : 0;
}

struct outside_use judge_outside_use(const struct device *device, const struct bitset *leased,
				     uint64_t booked)
{
	const struct memory *memory = &device->memory;
	struct outside_use use = { 0 };
	uint64_t listed = 0;
	uint64_t listed_outside = 0;

	for (size_t i = 0; i < device->process_count; i++) {
		const struct device_process *process = &device->processes[i];
		uint64_t size = process->memory == UNKNOWN ? 0 : MIN(process->memory, memory->total);
		bool outside = i >= BITSET_SIZE || !bitset_has(leased, i);

		use.busy |= outside && process->computes;
		listed += size;
		listed_outside += outside ? size : 0;
	}
	if (memory->total == UNKNOWN || memory->free == UNKNOWN) {
		use.share = use.busy ? WHOLE : 0;
		return use;
	}

	/* Older drivers count their reserve as used, and it runs to some 2% of a card. */
	uint64_t reserved = memory->reserved == UNKNOWN ? memory->total / 50 : memory->reserved;
	uint64_t used = less(memory->total, memory->free);
	uint64_t unexplained = less(less(used, reserved + listed), memory_of_share(booked, memory->total));
	uint64_t threshold = device->drives_display ? BUSY_THRESHOLD_WITH_DISPLAY : BUSY_THRESHOLD;

	/*
	 * The host uses unified and coherent memory for its own purposes, so use of it does not make a device
	 * busy.
	 */
	if (unexplained > threshold && !memory->unified && !memory->coherent) {
		use.busy = true;
		use.unexplained = unexplained;
	}
	/*
	 * For unified memory, only what leased processes are seen to use counts as theirs, and the rest as
	 * outside use: RAM that is promised twice can freeze the host.
	 */
	if (memory->unified)
		use.share = MIN(share_of_memory(less(used, listed - listed_outside), memory->total), WHOLE);
	else if (use.busy)
		use.share = MIN(
			share_of_memory(MIN(reserved + listed_outside + unexplained, used), memory->total),
			WHOLE);
	return use;
}
