#include "policy/ranks.h"
#include "unit.h"
#include "vendor/vendors.h"

#define MOST_DEVICES 8
#define MOST_RANKS 20
#define NUMA_NODES 4
#define CORES_EACH 5
#define CORES (NUMA_NODES * CORES_EACH)

struct trial {
	struct device devices[MOST_DEVICES];
	const struct device *order[MOST_DEVICES];
	struct deck deck;
	struct cores cores;
};

static struct bitset two_threads(const void *context, int cpu)
{
	(void)context;
	return (struct bitset){ { UINT64_C(1) << cpu % CORES | UINT64_C(1) << (cpu % CORES + CORES) } };
}

static uint64_t cpus_of_node(unsigned node)
{
	uint64_t first_threads = ((UINT64_C(1) << CORES_EACH) - 1) << node * CORES_EACH;

	return first_threads | first_threads << CORES;
}

static void roll_trial(struct trial *trial, unsigned most_ranks)
{
	*trial = (struct trial){
		.deck = { trial->order, 1 + roll(MOST_DEVICES), 1 + roll(most_ranks), false },
		.cores = { .cpus = { { (UINT64_C(1) << 2 * CORES) - 1 } }, .threads_of = two_threads },
	};
	for (size_t i = 0; i < trial->deck.count; i++) {
		trial->devices[i] = (struct device){ .vendor = vendors[0], .index = (int)i };
		trial->devices[i].cpus.words[0] = cpus_of_node(roll(NUMA_NODES));
		trial->order[i] = &trial->devices[i];
	}
	deck_sort(&trial->deck);
}

TEST(devices_are_shared_evenly_and_ranks_have_equally_many)
{
	static struct trial trial;

	for (int round = 0; round < 2000; round++) {
		unsigned users[MOST_DEVICES] = { 0 };
		const struct deck *deck = &trial.deck;

		roll_trial(&trial, MOST_RANKS);
		for (size_t rank = 0; rank < deck->ranks; rank++) {
			struct hand hand = deck_hand(deck, rank);

			assert_int_equal(hand.count, MAX(deck->count / deck->ranks, 1));
			assert_true(hand.first + hand.count <= deck->count);
			for (size_t i = 0; i < hand.count; i++)
				users[hand.first + i]++;
		}
		for (size_t i = 0; i < deck->count; i++)
			assert_in_range(users[i], deck->ranks / deck->count,
					(deck->ranks - 1) / deck->count + 1);
	}
}

TEST(ranks_get_whole_cores_near_their_devices_and_none_twice)
{
	static struct trial trial;

	for (int round = 0; round < 2000; round++) {
		uint64_t taken = 0;
		uint64_t near_any = 0;

		roll_trial(&trial, CORES_EACH);
		for (size_t rank = 0; rank < trial.deck.ranks; rank++) {
			uint64_t near = deck_cpus_near(&trial.deck, deck_hand(&trial.deck, rank)).words[0];
			uint64_t own = deck_cpus(&trial.deck, rank, &trial.cores).words[0];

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
	static struct trial trial;

	roll_trial(&trial, 1);
	trial.deck = (struct deck){ trial.order, 1, 6, false };
	trial.devices[trial.order[0]->index].cpus.words[0] = cpus_of_node(0);
	trial.cores.cpus = bitset_from_list("1-2,9");
	for (size_t rank = 0; rank < 6; rank++)
		assert_int_equal(deck_cpus(&trial.deck, rank, &trial.cores).words[0], rank < 3 ? 2 : 4);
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
