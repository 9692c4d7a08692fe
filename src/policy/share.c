#include "policy/share.h"

#include "base/quantity.h"

uint64_t device_bookable_memory(const struct device *device)
{
	const struct memory *memory = &device->memory;

	return memory->total != UNKNOWN && memory->reserved < memory->total ? memory->total - memory->reserved
									    : memory->total;
}

uint64_t share_of_memory(uint64_t memory, uint64_t total)
{
	if (total == UNKNOWN || memory > total || total == 0)
		return WHOLE + 1;
	/* Rounded down, so that three thirds fit. A unit is some hundred bytes at most. */
	return MAX((uint64_t)((long double)memory * WHOLE / total), 1);
}

uint64_t memory_of_share(uint64_t share, uint64_t total)
{
	return (uint64_t)((long double)total * share / WHOLE);
}

void describe_amount(struct text *out, unsigned count, uint64_t share, uint64_t memory)
{
	if (memory && count > 0)
		text_printf(out, "%s on %s", format_size(memory).text, count == 1 ? "" : "each of ");
	else if (share < WHOLE && count > 0)
		text_printf(out, "%g of %s", (double)share / WHOLE, count == 1 ? "" : "each of ");
	if (count == 1 && (memory || share < WHOLE))
		text_add(out, "a GPU");
	else
		text_printf(out, "%u GPU%s", count, plural(count));
}
