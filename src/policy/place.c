#include "policy/place.h"

#include <limits.h>

#include "policy/groups.h"
#include "vendor/declared/declared.h"

#define MOST_COMBINATIONS 40000
#define GREEDY_STEPS 20000000

/* What sets of devices are compared on, the most important first. A lower cost is better in each. */
enum cost {
	REQUIRED_LEFT_OUT,
	SPLIT_GROUP,
	BUSY_DEVICES,
	OUTSIDE_LOAD,
	INTEGRATED_DEVICES,
	MIXED_MODELS,
	SHARING,
	LESS_CAPABLE,
	SPAN,
	WEAKEST_LINK,
	ALL_LINKS,
	ROOM_LEFT,
	COST_COUNT,
};

struct costs {
	int64_t of[COST_COUNT];
};

struct search {
	const struct inventory *inventory;
	const struct candidate *candidates; /* of one vendor */
	size_t candidate_count;
	unsigned count;
	enum packing packing;
	bool weigh_links;
	uint16_t members[MAX_DEVICES]; /* the devices of the set being built */
	struct bitset best;
	struct costs best_costs;
};

static int compare_costs(const struct costs *a, const struct costs *b)
{
	for (size_t i = 0; i < COST_COUNT; i++)
		if (a->of[i] != b->of[i])
			return COMPARE(a->of[i], b->of[i]);
	return 0;
}

/*
 * Memory is the one measure that every vendor's discovery gives. It is rounded, since alike cards differ a
 * little in what ECC and firmware leave of it.
 */
static int64_t capability_of(const struct device *device)
{
	return device->memory.total == UNKNOWN || device->memory.unified
		       ? 0
		       : (int64_t)((device->memory.total + GIB / 2) / GIB);
}

/*
 * Nothing is known of the links of declared devices, but their makers wire up the units of a node, and then
 * the nodes in aligned twos, fours and eights. This is the number of bits in the least such block with both.
 */
static int span_of(const struct device *a, const struct device *b)
{
	const struct declaration *declaration = declaration_of(a->vendor);
	unsigned nodes_apart = a->vendor_handle / declaration->units ^ b->vendor_handle / declaration->units;
	uint64_t apart =
		(uint64_t)nodes_apart << 32 | (a->partition ? (a->partition - 1) ^ (b->partition - 1) : 0);

	return apart ? 64 - __builtin_clzll(apart) : 0;
}

/* The costs of the set after the candidate is added to its first `size` members. */
static struct costs join(const struct search *search, struct costs costs, size_t size,
			 const struct candidate *candidate)
{
	const struct device *devices = search->inventory->devices;

	if (size == 0)
		costs.of[WEAKEST_LINK] = INT_MIN;
	costs.of[REQUIRED_LEFT_OUT] -= candidate->is_required;
	costs.of[SPLIT_GROUP] |=
		size > 0 && group_of_device(&devices[candidate->device], search->count) !=
				    group_of_device(&devices[search->members[0]], search->count);
	costs.of[BUSY_DEVICES] += candidate->outside > 0;
	costs.of[OUTSIDE_LOAD] += (int64_t)candidate->outside;
	costs.of[INTEGRATED_DEVICES] += devices[candidate->device].integrated;
	costs.of[MIXED_MODELS] |=
		size > 0 && !equal(devices[candidate->device].name, devices[search->members[0]].name);
	costs.of[SHARING] +=
		search->packing == PACKING_SPREAD ? (int64_t)candidate->booked : candidate->booked == 0;
	costs.of[LESS_CAPABLE] -= candidate->booked == 0 ? capability_of(&devices[candidate->device]) : 0;
	costs.of[ROOM_LEFT] -= (int64_t)candidate->booked;
	if (size > 0 && vendor_is_declared(devices[candidate->device].vendor))
		costs.of[SPAN] = MAX(costs.of[SPAN],
				     span_of(&devices[candidate->device], &devices[search->members[0]]));
	for (size_t i = 0; i < size && search->weigh_links; i++) {
		int score = MIN(
			link_score(inventory_link(search->inventory, candidate->device, search->members[i])),
			link_score(inventory_link(search->inventory, search->members[i], candidate->device)));

		costs.of[WEAKEST_LINK] = MAX(costs.of[WEAKEST_LINK], -score);
		costs.of[ALL_LINKS] -= score;
	}
	return costs;
}

static bool has_higher_indices(const struct bitset *a, const struct bitset *b)
{
	size_t word = ARRAY_SIZE(a->words) - 1;

	while (word > 0 && a->words[word] == b->words[word])
		word--;
	return a->words[word] > b->words[word];
}

static void keep_if_best(struct search *search, const struct costs *costs)
{
	int order = bitset_is_empty(&search->best) ? -1 : compare_costs(costs, &search->best_costs);
	struct bitset set = { 0 };

	if (order > 0)
		return;
	for (size_t i = 0; i < search->count; i++)
		bitset_add(&set, search->members[i]);
	if (order < 0 || has_higher_indices(&set, &search->best)) {
		search->best = set;
		search->best_costs = *costs;
	}
}

/* Tries every way to complete the set from the candidates below `end`. */
static void try_all(struct search *search, const struct costs *costs, size_t size, size_t end)
{
	if (size == search->count) {
		keep_if_best(search, costs);
		return;
	}
	for (size_t i = end; i-- > search->count - size - 1;) {
		struct costs joined = join(search, *costs, size, &search->candidates[i]);

		search->members[size] = search->candidates[i].device;
		try_all(search, &joined, size + 1, i);
	}
}

static void grow_from(struct search *search, size_t seed)
{
	struct bitset taken = { 0 };
	struct costs costs = { 0 };

	for (size_t size = 0, next = seed; size < search->count; size++) {
		struct costs least = { .of[0] = INT64_MAX };

		for (size_t i = 0; i < search->candidate_count; i++) {
			if (bitset_has(&taken, i) || (size == 0 && i != seed))
				continue;

			struct costs joined = join(search, costs, size, &search->candidates[i]);

			if (compare_costs(&joined, &least) <= 0) {
				least = joined;
				next = i;
			}
		}
		costs = least;
		bitset_add(&taken, next);
		search->members[size] = search->candidates[next].device;
	}
	keep_if_best(search, &costs);
}

static bool few_combinations(size_t n, size_t k)
{
	uint64_t combinations = 1;

	for (size_t i = 1; i <= MIN(k, n - k) && combinations <= MOST_COMBINATIONS; i++)
		combinations = combinations * (n - i + 1) / i;
	return combinations <= MOST_COMBINATIONS && k <= 64;
}

/* Declared devices are listed in the order of their numbers, so adjacent ones are neighbours in the list. */
static void try_adjacent(struct search *search)
{
	const struct device *devices = search->inventory->devices;

	for (size_t first = 0; first + search->count <= search->candidate_count; first++) {
		const struct candidate *run = search->candidates + first;
		struct costs costs = { 0 };

		if (devices[run[search->count - 1].device].vendor_handle -
			    devices[run[0].device].vendor_handle !=
		    (int)search->count - 1)
			continue;
		for (size_t size = 0; size < search->count; size++) {
			costs = join(search, costs, size, &run[size]);
			search->members[size] = run[size].device;
		}
		keep_if_best(search, &costs);
	}
}

static void search_vendor(struct search *search)
{
	size_t n = search->candidate_count;
	uint64_t steps = (uint64_t)n * search->count * search->count;

	search->weigh_links = steps <= GREEDY_STEPS;
	if (vendor_needs_adjacent(
		    vendor_number(search->inventory->devices[search->candidates->device].vendor))) {
		try_adjacent(search);
		return;
	}
	if (few_combinations(n, search->count)) {
		try_all(search, &(struct costs){ 0 }, 0, n);
		return;
	}

	size_t stride = 1 + n * steps / GREEDY_STEPS;

	for (size_t skipped = 0; skipped < n; skipped += stride)
		grow_from(search, n - 1 - skipped);
}

struct bitset place(const struct inventory *inventory, const struct candidate *candidates,
		    size_t candidate_count, unsigned count, enum packing packing)
{
	struct search search = { .inventory = inventory, .count = count, .packing = packing };

	/* A vendor's devices have consecutive indices. */
	for (size_t first = 0, end = 0; first < candidate_count && count > 0; first = end) {
		const struct vendor *vendor = inventory->devices[candidates[first].device].vendor;

		while (end < candidate_count && inventory->devices[candidates[end].device].vendor == vendor)
			end++;
		search.candidates = candidates + first;
		search.candidate_count = end - first;
		if (search.candidate_count >= count)
			search_vendor(&search);
	}
	return search.best;
}
