/* How long allot-kubelet withholds a device after a critical error. */
#include "kubelet/quarantine.h"

#include "unit.h"

#define DURATION (5 * MINUTE)

/* Raises an error, and returns for how long the device is then held. */
static nanos held_after_error(struct quarantine *quarantine, nanos now)
{
	quarantine_note_error(quarantine, 109, now, DURATION);
	assert_true(quarantine_holds(quarantine, quarantine->until - 1));
	assert_false(quarantine_holds(quarantine, quarantine->until));
	return quarantine->until - now;
}

TEST(a_burst_of_errors_is_one_fault)
{
	struct quarantine quarantine = { 0 };

	for (nanos now = 1; now < HOUR; now += MINUTE)
		assert_int_equal(held_after_error(&quarantine, now), DURATION);
}

TEST(relapses_double_the_duration_until_a_quiet_day)
{
	static const int factors[] = { 1, 2, 4, 8, 16, 32, 64, 64 };
	struct quarantine quarantine = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(factors); i++)
		assert_int_equal(held_after_error(&quarantine, quarantine.until + HOUR),
				 factors[i] * DURATION);
	assert_int_equal(held_after_error(&quarantine, quarantine.until + DAY), DURATION);
}

TEST(only_a_reset_ends_a_quarantine_early_and_time_does_not_replace_a_reset)
{
	struct quarantine quarantine = { 0 };

	quarantine_note_error(&quarantine, 48, 1, DURATION);
	quarantine_note_condition(&quarantine, false);
	assert_true(quarantine_holds(&quarantine, 2));
	quarantine_note_condition(&quarantine, true);
	assert_true(quarantine_holds(&quarantine, 10 * DAY));
	quarantine_note_condition(&quarantine, false);
	assert_false(quarantine_holds(&quarantine, 2));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_burst_of_errors_is_one_fault),
		cmocka_unit_test(relapses_double_the_duration_until_a_quiet_day),
		cmocka_unit_test(only_a_reset_ends_a_quarantine_early_and_time_does_not_replace_a_reset),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
