#include "policy/busy.h"

#include "unit.h"

#define TOTAL (40 * GIB)
#define RESERVE (512 * MIB)
#define BOOKABLE (TOTAL - RESERVE)

static const struct process_owners none_leased;
static const struct process_owners first_leased = { .leased = { { 1 } } };
static const struct process_owners first_untraced = { .untraced = { { 1 } } };

static struct device card_with(uint64_t used, struct device_process *process)
{
	return (struct device){
		.memory = { .total = TOTAL, .free = TOTAL - RESERVE - used, .reserved = RESERVE },
		.processes = process,
		.process_count = process != NULL
	};
}

static bool is_busy(struct device card, uint64_t booked)
{
	return judge_outside_use(&card, &none_leased, booked).busy;
}

TEST(compute_process_makes_a_card_busy_unless_it_is_leased)
{
	struct device card = card_with(
		BOOKABLE / 4, &(struct device_process){ .pid = 1, .memory = BOOKABLE / 4, .computes = true });
	struct outside_use use = judge_outside_use(&card, &none_leased, 0);

	assert_true(use.busy);
	assert_int_equal(use.share, WHOLE / 4);
	use = judge_outside_use(&card, &first_leased, WHOLE / 8);
	assert_false(use.busy);
	assert_int_equal(use.share, 0);
}

TEST(unlisted_memory_counts_past_the_threshold)
{
	assert_false(is_busy(card_with(BUSY_THRESHOLD, NULL), 0));
	assert_true(is_busy(card_with(BUSY_THRESHOLD + 1, NULL), 0));
}

TEST(bookings_explain_memory)
{
	assert_false(is_busy(card_with(BOOKABLE / 2 + BUSY_THRESHOLD, NULL), WHOLE / 2));
	assert_true(is_busy(card_with(BOOKABLE / 2 + BUSY_THRESHOLD + 1, NULL), WHOLE / 2));
}

TEST(desktop_is_not_busy_listed_or_not)
{
	struct device card = card_with(BUSY_THRESHOLD_WITH_DISPLAY, NULL);

	card.drives_display = true;
	assert_false(is_busy(card, 0));
	card.memory.free--;
	assert_true(is_busy(card, 0));
}

TEST(graphics_count_by_their_memory_and_no_booking_explains_them)
{
	struct device_process process = { .pid = 1, .memory = 3 * GIB, .computes = false };
	struct device card = card_with(3 * GIB, &process);
	struct outside_use use = judge_outside_use(&card, &none_leased, WHOLE / 2);

	assert_true(use.busy && is_outside_user(&card, 0, &none_leased, use));
	assert_int_equal(use.share, share_of_memory(3 * GIB, BOOKABLE));
	card.drives_display = true;
	use = judge_outside_use(&card, &none_leased, 0);
	assert_false(use.busy || is_outside_user(&card, 0, &none_leased, use));
}

TEST(untraced_process_is_set_against_the_bookings)
{
	struct device card = card_with(
		17 * GIB, &(struct device_process){ .pid = 1, .memory = 17 * GIB, .computes = true });

	assert_false(judge_outside_use(&card, &first_untraced, WHOLE / 2).busy);
	assert_int_equal(judge_outside_use(&card, &first_untraced, WHOLE / 4).unexplained,
			 17 * GIB - BOOKABLE / 4);
}

TEST(server_is_set_against_the_bookings_of_its_clients)
{
	struct device card =
		card_with(8 * GIB, &(struct device_process){ .pid = 2, .memory = 8 * GIB, .serves = true });

	assert_false(is_busy(card, WHOLE / 4));
	assert_true(is_busy(card, 0));
}

TEST(unified_and_coherent_memory_prove_nothing)
{
	struct device unified = card_with(30 * GIB, NULL);
	struct device coherent = unified;

	unified.memory.unified = coherent.memory.coherent = true;
	assert_false(is_busy(unified, 0));
	assert_false(is_busy(coherent, 0));
}

TEST(reserve_that_an_old_driver_counts_as_used_is_allowed_for)
{
	struct device card = { .memory = { .total = 140 * GIB, .free = 138 * GIB, .reserved = UNKNOWN } };

	assert_false(is_busy(card, 0));
}

TEST(process_on_a_card_of_unknown_memory_takes_all_of_it)
{
	struct device card =
		card_with(0, &(struct device_process){ .pid = 1, .memory = UNKNOWN, .computes = true });

	card.memory.total = card.memory.free = UNKNOWN;
	assert_int_equal(judge_outside_use(&card, &none_leased, 0).share, WHOLE);
	assert_false(judge_outside_use(&card, &first_leased, WHOLE).busy);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(compute_process_makes_a_card_busy_unless_it_is_leased),
		cmocka_unit_test(unlisted_memory_counts_past_the_threshold),
		cmocka_unit_test(bookings_explain_memory),
		cmocka_unit_test(desktop_is_not_busy_listed_or_not),
		cmocka_unit_test(graphics_count_by_their_memory_and_no_booking_explains_them),
		cmocka_unit_test(untraced_process_is_set_against_the_bookings),
		cmocka_unit_test(server_is_set_against_the_bookings_of_its_clients),
		cmocka_unit_test(unified_and_coherent_memory_prove_nothing),
		cmocka_unit_test(reserve_that_an_old_driver_counts_as_used_is_allowed_for),
		cmocka_unit_test(process_on_a_card_of_unknown_memory_takes_all_of_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
