/* What the policy promises over days of simulated load, to sweeps and to submitted jobs alike. */
#include "simulated_loads.h"
#include "simulator.h"
#include "unit.h"

#define SEEDS 2

/* Checks what must hold under any load. */
static struct outcome run(const struct load *load, uint64_t seed)
{
	struct outcome outcome = simulate(load, seed);

	assert_int_equal(outcome.overbooked, 0);
	assert_int_equal(outcome.passed_over, 0);
	assert_int_equal(outcome.delays, 0);
	assert_int_equal(outcome.needless, 0);
	assert_int_equal(outcome.out_of_order, 0);
	assert_in_range(outcome.longest_wait, 1, wait_limit(load));
	return outcome;
}

static void assert_fair(const struct load *load, const struct outcome *outcome)
{
	assert_in_range(1000 * inequality(load, outcome), 0, 99);
}

TEST(jobs_of_a_minute_get_as_much_time_as_jobs_of_ten_hours)
{
	for (enum habit habit = SWEEPS; habit <= SUBMITS; habit++) {
		struct load load = unlike_lengths(habit, habit == SWEEPS ? 4 : 2, 5 * DAY);
		struct outcome outcome = run(&load, 1);

		assert_fair(&load, &outcome);
	}
}

TEST(small_shares_get_as_much_time_as_whole_cards)
{
	for (enum habit habit = SWEEPS; habit <= SUBMITS; habit++)
		for (uint64_t seed = 1; seed <= SEEDS; seed++) {
			struct load load = unlike_shares(habit, 4 * seed, 4 * DAY);
			struct outcome outcome = run(&load, seed);

			assert_fair(&load, &outcome);
		}
}

TEST(a_user_of_whole_cards_does_not_keep_the_only_card_from_users_of_shares)
{
	for (enum habit habit = SWEEPS; habit <= SUBMITS; habit++) {
		struct load load = unlike_shares(habit, 1, 7 * DAY);

		assert_true(run(&load, 1).contested > 50);
	}
}

TEST(large_requests_start_and_what_idles_for_them_is_lent_without_delaying_them)
{
	for (enum habit habit = SWEEPS; habit <= SUBMITS; habit++) {
		struct load load = mixed_load(habit, 14 * DAY);
		struct outcome outcome = run(&load, 1);

		assert_fair(&load, &outcome);
		assert_true(outcome.backfills > 100);
		assert_true(outcome.contested > 100);
	}
}

TEST(jobs_without_time_outs_share_fairly_and_borrow_nothing)
{
	for (enum habit habit = SWEEPS; habit <= SUBMITS; habit++) {
		struct load load = mixed_load(habit, 14 * DAY);

		for (size_t i = 0; i < MOST_USERS; i++)
			load.users[i].has_timeout = false;

		struct outcome outcome = run(&load, 1);

		assert_fair(&load, &outcome);
		assert_int_equal(outcome.backfills, 0);
	}
}

TEST(preemptible_jobs_fill_the_machine_and_only_the_youngest_that_are_needed_give_way)
{
	for (enum habit habit = SWEEPS; habit <= SUBMITS; habit++)
		for (uint64_t seed = 1; seed <= SEEDS; seed++) {
			struct load load = preemptible_load(habit, 5 * DAY);
			struct outcome outcome = run(&load, seed);

			assert_true(outcome.leased > 0.98);
			assert_true(outcome.choices > 100);
		}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(jobs_of_a_minute_get_as_much_time_as_jobs_of_ten_hours),
		cmocka_unit_test(small_shares_get_as_much_time_as_whole_cards),
		cmocka_unit_test(a_user_of_whole_cards_does_not_keep_the_only_card_from_users_of_shares),
		cmocka_unit_test(large_requests_start_and_what_idles_for_them_is_lent_without_delaying_them),
		cmocka_unit_test(jobs_without_time_outs_share_fairly_and_borrow_nothing),
		cmocka_unit_test(
			preemptible_jobs_fill_the_machine_and_only_the_youngest_that_are_needed_give_way),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
