#include "device/unified.h"

#include "machine/system.h"

#define WHOLE_HOST (-1)

static bool draws_on(const struct device *device, int node)
{
	return device->memory.unified && device->memory.total != UNKNOWN &&
	       (node == WHOLE_HOST || device->numa == node);
}

static uint64_t cut_down(uint64_t part, long double sum, uint64_t limit)
{
	return limit == UNKNOWN || sum <= limit ? part : (uint64_t)(part / sum * limit);
}

static void divide(struct inventory *inventory, int node, struct system_memory ram)
{
	long double totals = 0;
	long double frees = 0;

	FOR_EACH_DEVICE (device, inventory)
		totals += draws_on(device, node) ? device->memory.total : 0;
	FOR_EACH_DEVICE (device, inventory) {
		struct memory *memory = &device->memory;

		if (!draws_on(device, node))
			continue;
		memory->total = cut_down(memory->total, totals, ram.total);
		if (memory->free != UNKNOWN || ram.available != UNKNOWN) {
			memory->free = MIN(memory->free, memory->total);
			frees += memory->free;
		}
	}
	FOR_EACH_DEVICE (device, inventory)
		if (draws_on(device, node))
			device->memory.free = cut_down(device->memory.free, frees, ram.available);
}

void unified_divide(struct inventory *inventory, const struct machine *machine)
{
	struct bitset nodes = { 0 };
	bool any = false;

	FOR_EACH_DEVICE (device, inventory) {
		any |= device->memory.unified;
		if (device->memory.unified && device->numa >= 0 && device->numa < BITSET_SIZE)
			bitset_add(&nodes, device->numa);
	}
	/* With an APU in each socket, as on MI300A, each has its own node's memory. */
	if (bitset_count(&nodes) > 1)
		FOR_EACH_BIT (node, &nodes)
			divide(inventory, node, system_node_memory(machine, node));
	if (any)
		divide(inventory, WHOLE_HOST, system_memory(machine));
}
