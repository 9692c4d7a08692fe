/* The planner against brute force. */
#include "mig_oracle.h"

#define RANDOM_ROUNDS 3000

/* The most instances that any layout with these counts keeps; or -1 if there is none. */
static int most_kept(const struct oracle *oracle, uint64_t multiset, uint64_t before, uint64_t busy)
{
	int most = -1;

	for (const struct legal *each = oracle->legal; each < oracle->legal + oracle->legal_count; each++)
		if (each->multiset == multiset && (each->layout & busy) == busy)
			most = MAX(most, (int)size_of_set(each->layout & before));
	return most;
}

/* The card must allow every layout on the way, and whatever is kept must never be touched. */
static void check_steps(const struct oracle *oracle, const struct mig_layout *target, uint64_t kept)
{
	struct mig_layout layout = oracle->model.card.layout;
	unsigned changed = size_of_set(as_set(oracle, &layout) ^ as_set(oracle, target));
	unsigned steps = 0;

	for (struct mig_step step; mig_next_step(&layout, target, &step); steps++) {
		mig_take_step(&layout, step);
		assert_true(is_legal(oracle, as_set(oracle, &layout)));
		assert_int_equal(as_set(oracle, &layout) & kept, kept);
	}
	assert_int_equal(steps, 2 * changed);
}

/* Returns whether it fits. */
static bool check_plan(struct oracle *oracle, struct multiset counts, uint64_t before, uint64_t busy)
{
	struct mig_spec spec = spec_for(&counts, &oracle->model.card);
	int most = most_kept(oracle, key_of(counts), before, busy);
	struct mig_layout target;
	struct error error;

	lay_out(oracle, before, busy);
	assert_int_equal(mig_plan(&oracle->model.card, &spec, &target, &error) == 0, most >= 0);

	/* After a refusal it is the nearest layout, which must be a possible one too. */
	uint64_t after = as_set(oracle, &target);

	assert_true(is_legal(oracle, after));
	assert_int_equal(after & busy, busy);
	if (most < 0) {
		assert_int_equal(error.code, ERROR_IMPOSSIBLE);
		return false;
	}
	assert_int_equal(key_of(counts_in(oracle, after)), key_of(counts));
	assert_int_equal(size_of_set(after & before), most);
	check_steps(oracle, &target, after & before);
	return true;
}

static void check_every_multiset(struct oracle *oracle)
{
	struct multiset counts = { 0 };
	size_t outcomes[2] = { 0 };

	do
		outcomes[check_plan(oracle, counts, 0, 0)]++;
	while (next_multiset(&counts, &oracle->model.card));
	assert_true(outcomes[false] > 0 && outcomes[true] > 0);
}

static uint64_t random_layout(const struct oracle *oracle)
{
	return oracle->legal[roll(oracle->legal_count)].layout;
}

static uint64_t some_of(uint64_t set)
{
	for (size_t i = 0; i < MOST_PLACES; i++)
		if (!one_in(3))
			set &= ~(UINT64_C(1) << i);
	return set;
}

static void check_random_starts(struct oracle *oracle)
{
	size_t outcomes[2] = { 0 };

	for (int round = 0; round < RANDOM_ROUNDS; round++) {
		uint64_t before = random_layout(oracle);
		struct multiset counts = counts_in(oracle, one_in(10) ? before : random_layout(oracle));

		counts.of[roll(oracle->model.card.profile_count)] += one_in(5);
		outcomes[check_plan(oracle, counts, before, some_of(before))]++;
	}
	assert_true(outcomes[false] > RANDOM_ROUNDS / 10 && outcomes[true] > RANDOM_ROUNDS / 10);
}

static void check_max(struct oracle *oracle)
{
	const struct mig_card *card = &oracle->model.card;

	for (int round = 0; round < RANDOM_ROUNDS / 10; round++) {
		uint64_t before = random_layout(oracle);
		uint64_t busy = some_of(before);
		unsigned open = roll(card->profile_count);
		struct multiset counts = counts_in(oracle, busy);
		unsigned stated = counts.of[open];
		struct mig_spec spec = spec_for(&counts, card);
		struct mig_layout target;
		struct error error;

		mig_spec_add(&spec, card->profiles[open].name, strlen(card->profiles[open].name),
			     MIG_AS_MANY_AS_FIT, &error);
		lay_out(oracle, before, busy);
		for (counts.of[open] = card->profiles[open].most;
		     counts.of[open] > stated && most_kept(oracle, key_of(counts), before, busy) < 0;)
			counts.of[open]--;
		assert_int_equal(mig_plan(card, &spec, &target, &error) == 0, counts.of[open] > stated);
		if (counts.of[open] > stated)
			assert_int_equal(key_of(counts_in(oracle, as_set(oracle, &target))), key_of(counts));
	}
}

TEST(every_multiset_of_profiles_is_placed_if_it_can_be)
{
	for_each_card(check_every_multiset);
}

TEST(from_any_start_the_busy_stay_and_the_most_are_kept)
{
	for_each_card(check_random_starts);
}

TEST(max_is_the_highest_count_that_fits_beside_the_busy)
{
	for_each_card(check_max);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_multiset_of_profiles_is_placed_if_it_can_be),
		cmocka_unit_test(from_any_start_the_busy_stay_and_the_most_are_kept),
		cmocka_unit_test(max_is_the_highest_count_that_fits_beside_the_busy),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
