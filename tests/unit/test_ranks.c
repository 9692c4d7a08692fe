#include "policy/ranks.h"
#include "unit.h"
#include "vendor/vendors.h"

#define MOST_DEVICES 8
#define MOST_RANKS 20
#define NUMA_NODES 4
#define CORES_EACH 5
#define CORES (NUMA_NODES * CORES_EACH)

struct test_node {
	struct device devices[MOST_DEVICES];
	const struct device *order[MOST_DEVICES];
	struct rank_layout layout;
	struct cores cores;
};

static struct bitset two_threads(const void *data, int cpu)
{
	(void)data;
	return (struct bitset){ { UINT64_C(1) << cpu % CORES | UINT64_C(1) << (cpu % CORES + CORES) } };
}

static uint64_t cpus_of_node(unsigned node)
{
	uint64_t first_threads = ((UINT64_C(1) << CORES_EACH) - 1) << node * CORES_EACH;

	return first_threads | first_threads << CORES;
}

static void random_node(struct test_node *test, unsigned most_ranks)
{
	*test = (struct test_node){
		.layout = { test->order, 1 + roll(MOST_DEVICES), 1 + roll(most_ranks), false },
		.cores = { .cpus = { { (UINT64_C(1) << 2 * CORES) - 1 } }, .threads_of = two_threads },
	};
	for (size_t i = 0; i < test->layout.count; i++) {
		test->devices[i] = (struct device){ .vendor = vendors[0], .index = (int)i };
		test->devices[i].cpus.words[0] = cpus_of_node(roll(NUMA_NODES));
		test->order[i] = &test->devices[i];
	}
	rank_layout_sort(&test->layout);
}

TEST(devices_are_shared_evenly_and_ranks_have_equally_many)
{
	static struct test_node test;

	for (int round = 0; round < 2000; round++) {
		unsigned users[MOST_DEVICES] = { 0 };
		const struct rank_layout *layout = &test.layout;

		random_node(&test, MOST_RANKS);
		for (size_t rank = 0; rank < layout->ranks; rank++) {
			struct device_range range = rank_layout_devices(layout, rank);

			assert_int_equal(range.count, MAX(layout->count / layout->ranks, 1));
			assert_true(range.first + range.count <= layout->count);
			for (size_t i = 0; i < range.count; i++)
				users[range.first + i]++;
		}
		for (size_t i = 0; i < layout->count; i++)
			assert_in_range(users[i], layout->ranks / layout->count,
					(layout->ranks - 1) / layout->count + 1);
	}
}

TEST(ranks_get_whole_cores_near_their_devices_and_none_twice)
{
	static struct test_node test;

	for (int round = 0; round < 2000; round++) {
		uint64_t taken = 0;
		uint64_t near_any = 0;

		random_node(&test, CORES_EACH);
		for (size_t rank = 0; rank < test.layout.ranks; rank++) {
			uint64_t near =
				rank_layout_cpus_near(&test.layout, rank_layout_devices(&test.layout, rank))
					.words[0];
			uint64_t own = rank_layout_cpus(&test.layout, rank, &test.cores).words[0];

			assert_true(own != 0 && (own & ~near) == 0 && (own & taken) == 0);
			assert_int_equal(own >> CORES, own & ((UINT64_C(1) << CORES) - 1));
			taken |= own;
			near_any |= near;
		}
		assert_int_equal(taken, near_any);
	}
}

TEST(more_ranks_than_cores_each_get_one_of_those_granted)
{
	static struct test_node test;

	random_node(&test, 1);
	test.layout = (struct rank_layout){ test.order, 1, 6, false };
	test.devices[test.order[0]->index].cpus.words[0] = cpus_of_node(0);
	test.cores.cpus = bitset_from_list("1-2,9");
	for (size_t rank = 0; rank < 6; rank++)
		assert_int_equal(rank_layout_cpus(&test.layout, rank, &test.cores).words[0],
				 rank < 3 ? 2 : 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(devices_are_shared_evenly_and_ranks_have_equally_many),
		cmocka_unit_test(ranks_get_whole_cores_near_their_devices_and_none_twice),
		cmocka_unit_test(more_ranks_than_cores_each_get_one_of_those_granted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
