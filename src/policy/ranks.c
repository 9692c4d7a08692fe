#include "policy/ranks.h"

#include "vendor/vendors.h"

/* Declared devices stay in the order of their numbers, since their makers link the neighbours in that. */
static int by_place(const struct device *a, const struct device *b)
{
	if (vendor_is_declared(a->vendor) || vendor_is_declared(b->vendor))
		return COMPARE(vendor_number(a->vendor), vendor_number(b->vendor))
			       ?: COMPARE(a->vendor_handle, b->vendor_handle);
	return pci_compare(&a->pci, &b->pci) ?: COMPARE(a->partition, b->partition);
}

static int by_cpus(const void *left, const void *right)
{
	const struct device *a = *(const struct device *const *)left;
	const struct device *b = *(const struct device *const *)right;

	/* As unsigned numbers, so that a device with no known CPU comes last. */
	return COMPARE((unsigned)bitset_next(&a->cpus, 0), (unsigned)bitset_next(&b->cpus, 0))
		       ?: by_place(a, b) ?: COMPARE(a->index, b->index);
}

void rank_layout_sort(struct rank_layout *layout)
{
	qsort(layout->devices, layout->count, sizeof(struct device *), by_cpus);
}

static bool go_together(const struct rank_layout *layout, struct device_range range)
{
	const struct device *first = layout->devices[range.first];
	const struct vendor *vendor = first->vendor;
	bool needs_adjacent = vendor_needs_adjacent(vendor_number(vendor));

	for (size_t i = range.first; i < range.first + range.count; i++)
		if (layout->devices[i]->combination != COMBINATION_ANY ||
		    layout->devices[i]->vendor != vendor ||
		    (needs_adjacent &&
		     layout->devices[i]->vendor_handle != first->vendor_handle + (int)(i - range.first)))
			return false;
	return !vendor->group;
}

struct device_range rank_layout_devices(const struct rank_layout *layout, size_t rank)
{
	if (layout->round_robin)
		return (struct device_range){ rank % layout->count, 1 };

	size_t size = MAX(layout->count / layout->ranks, 1);
	struct device_range range = { rank * (layout->count / size) / layout->ranks * size, size };

	if (!go_together(layout, range))
		range.count = 1;
	return range;
}

struct bitset rank_layout_cpus_near(const struct rank_layout *layout, struct device_range range)
{
	struct bitset near = { 0 };

	for (size_t i = range.first; i < range.first + range.count; i++)
		bitset_unite(&near, &layout->devices[i]->cpus);
	return near;
}

/* CPUs that are all near the same set of ranks, and one rank's position within that set. */
struct cpu_group {
	struct bitset cpus;
	size_t ranks;
	size_t position;
};

static struct cpu_group first_cpu_group(const struct rank_layout *layout, size_t rank,
					const struct bitset *cpus)
{
	struct cpu_group group = { .cpus = *cpus };
	int cpu = bitset_next(cpus, 0);

	for (size_t other = 0; other < layout->ranks; other++) {
		struct bitset near = rank_layout_cpus_near(layout, rank_layout_devices(layout, other));

		if (bitset_has(&near, cpu)) {
			bitset_intersect(&group.cpus, &near);
			group.ranks++;
			group.position += other < rank;
		} else {
			bitset_subtract(&group.cpus, &near);
		}
	}
	return group;
}

static struct bitset share_of(const struct cpu_group *group, const struct cores *cores)
{
	uint16_t core_of[BITSET_SIZE] = { 0 };
	struct bitset left = group->cpus;
	struct bitset share = { 0 };
	size_t count = 0;

	if (group->ranks <= 1)
		return group->cpus;
	FOR_EACH_BIT (cpu, &left) {
		struct bitset threads = cores->threads_of(cores->data, cpu);

		core_of[cpu] = count;
		FOR_EACH_BIT (thread, &threads)
			core_of[thread] = count;
		bitset_subtract(&left, &threads);
		count++;
	}

	size_t first = group->position * count / group->ranks;
	size_t end = MAX((group->position + 1) * count / group->ranks, first + 1);

	FOR_EACH_BIT (cpu, &group->cpus)
		if (core_of[cpu] >= first && core_of[cpu] < end)
			bitset_add(&share, cpu);
	return share;
}

struct bitset rank_layout_cpus(const struct rank_layout *layout, size_t rank, const struct cores *cores)
{
	struct bitset near = rank_layout_cpus_near(layout, rank_layout_devices(layout, rank));
	struct bitset own = { 0 };

	bitset_intersect(&near, &cores->cpus);
	while (!bitset_is_empty(&near)) {
		struct cpu_group group = first_cpu_group(layout, rank, &near);
		struct bitset share = share_of(&group, cores);

		bitset_unite(&own, &share);
		bitset_subtract(&near, &group.cpus);
	}
	return own;
}
