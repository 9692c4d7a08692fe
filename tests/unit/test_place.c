/* Placement, against an oracle that ranks every set of devices. */
#include "policy/place.h"

#include "unit.h"

#define MOST_DEVICES 64
#define MERITS 10

static struct device devices[MOST_DEVICES];
static struct link links[MOST_DEVICES * MOST_DEVICES];
static struct candidate candidates[MOST_DEVICES]; /* by device */
static enum packing packing;

static struct inventory plain_inventory(size_t count)
{
	memset(links, 0, sizeof links);
	for (size_t i = 0; i < count; i++) {
		devices[i] = (struct device){ .vendor = vendors[0] };
		candidates[i] = (struct candidate){ .device = i };
	}
	return (struct inventory){ .devices = devices, .count = count, .usable = count, .links = links };
}

static struct inventory random_inventory(void)
{
	size_t count = 1 + roll(8);
	size_t of_first_vendor = one_in(2) ? count : roll(count);
	struct inventory inventory = plain_inventory(count);

	for (size_t a = 0; a < count; a++) {
		devices[a].vendor = vendors[a >= of_first_vendor];
		devices[a].integrated = one_in(8);
		COPY(devices[a].name, one_in(5) ? "H100" : "A100");
		devices[a].memory.total = one_in(5) ? 80 * GIB : 40 * GIB;
		candidates[a].booked = one_in(4) ? PICK(WHOLE / 4, WHOLE / 2) : 0;
		candidates[a].outside = one_in(6) ? PICK(WHOLE / 10, WHOLE / 2) : 0;
		for (size_t b = 0; b < a; b++) {
			struct link link = { .kind = roll(LINK_SAME_CARD) };

			link.width = link.kind == LINK_FABRIC ? 1 + roll(12) : 0;
			links[a * count + b] = links[b * count + a] = link;
		}
	}
	return inventory;
}

/* In the order that place.h gives; more is better. False if the set mixes vendors. */
static bool rate(int64_t merits[MERITS], const struct inventory *inventory, uint64_t set)
{
	enum {
		IDLE,
		EMPTY,
		DISCRETE,
		ONE_MODEL,
		SHARED,
		MEMORY,
		WEAKEST_LINK,
		ALL_LINKS,
		FULL,
		INDICES
	};

	memset(merits, 0, MERITS * sizeof *merits);
	merits[WEAKEST_LINK] = INT64_MAX;
	merits[INDICES] = (int64_t)set;
	for (size_t a = 0; a < inventory->count; a++) {
		if (!in_set(set, a))
			continue;
		merits[IDLE] += candidates[a].outside == 0;
		merits[EMPTY] -= (int64_t)candidates[a].outside;
		merits[DISCRETE] += !devices[a].integrated;
		merits[SHARED] +=
			packing == PACKING_SPREAD ? -(int64_t)candidates[a].booked : candidates[a].booked > 0;
		merits[MEMORY] += candidates[a].booked ? 0 : (int64_t)devices[a].memory.total;
		merits[FULL] += (int64_t)candidates[a].booked;
		for (size_t b = 0; b < a; b++) {
			if (!in_set(set, b))
				continue;
			if (devices[a].vendor != devices[b].vendor)
				return false;
			if (!equal(devices[a].name, devices[b].name))
				merits[ONE_MODEL] = -1;
			merits[WEAKEST_LINK] =
				MIN(merits[WEAKEST_LINK], link_score(inventory_link(inventory, a, b)));
			merits[ALL_LINKS] += link_score(inventory_link(inventory, a, b));
		}
	}
	return true;
}

static uint64_t best_set(const struct inventory *inventory, uint64_t available, unsigned count)
{
	int64_t best[MERITS] = { INT64_MIN };
	uint64_t chosen = 0;

	for (uint64_t set = available; set != 0; set = (set - 1) & available) {
		int64_t merits[MERITS];
		size_t i = 0;

		if (size_of_set(set) != count || !rate(merits, inventory, set))
			continue;
		while (i < MERITS - 1 && merits[i] == best[i])
			i++;
		if (merits[i] > best[i]) {
			memcpy(best, merits, sizeof best);
			chosen = set;
		}
	}
	return chosen;
}

TEST(finds_the_best_set_or_none)
{
	for (int trial = 0; trial < 20000; trial++) {
		struct inventory inventory = random_inventory();
		struct candidate offered[MOST_DEVICES];
		unsigned count = 1 + roll(4);
		uint64_t available = 0;

		packing = roll(3);
		for (size_t i = 0; i < inventory.count; i++) {
			if (one_in(5))
				continue;
			offered[size_of_set(available)] = candidates[i];
			available |= UINT64_C(1) << i;
		}
		assert_int_equal(place(&inventory, offered, size_of_set(available), count, packing).words[0],
				 best_set(&inventory, available, count));
	}
}

TEST(finds_an_island_among_too_many_sets_to_try)
{
	for (int trial = 0; trial < 10; trial++) {
		struct inventory inventory = plain_inventory(MOST_DEVICES);
		uint64_t island = 0;

		while (size_of_set(island) < 8)
			island |= UINT64_C(1) << roll(MOST_DEVICES);
		for (size_t i = 0; i < ARRAY_SIZE(links); i++)
			if (in_set(island, i / MOST_DEVICES) && in_set(island, i % MOST_DEVICES))
				links[i].kind = LINK_FABRIC;
		assert_int_equal(place(&inventory, candidates, MOST_DEVICES, 8, PACKING_PACK).words[0],
				 island);
	}
}

TEST(ties_go_to_the_highest_indices_at_any_size)
{
	struct inventory inventory = plain_inventory(MOST_DEVICES);

	for (unsigned count = 1; count <= MOST_DEVICES; count += 7)
		assert_int_equal(place(&inventory, candidates, MOST_DEVICES, count, PACKING_PACK).words[0],
				 UINT64_MAX << (MOST_DEVICES - count));
}

TEST(required_devices_are_in_the_set_at_any_size)
{
	struct inventory inventory = plain_inventory(MOST_DEVICES);

	candidates[0].is_required = candidates[5].is_required = true;
	candidates[5].outside = WHOLE / 2;
	assert_int_equal(place(&inventory, candidates, MOST_DEVICES, 2, PACKING_PACK).words[0], 0x21);
	assert_int_equal(place(&inventory, candidates, MOST_DEVICES, 10, PACKING_PACK).words[0],
			 UINT64_MAX << 56 | 0x21);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(finds_the_best_set_or_none),
		cmocka_unit_test(finds_an_island_among_too_many_sets_to_try),
		cmocka_unit_test(ties_go_to_the_highest_indices_at_any_size),
		cmocka_unit_test(required_devices_are_in_the_set_at_any_size),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
