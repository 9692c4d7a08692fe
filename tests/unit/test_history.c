#include "sweep/history.h"

#include "unit.h"

#define LINES 12
#define RESUMES 6
#define NUMBERS (2 * LINES * RESUMES)

/* One resume of a list that has been rewritten at random. `owners` has the text of each number so far. */
static void resume(struct history *history, char *owners)
{
	bool claimed[NUMBERS] = { 0 };
	char started[NUMBERS] = { 0 };

	assert_int_equal(history_begin_pass(history, &(struct error){ 0 }), 0);
	for (uint32_t position = 1, lines = roll(LINES); position <= lines; position++) {
		char text[2] = { (char)('a' + roll(5)) };
		uint32_t number = history_claim(history, text, position);
		uint32_t first_with_text = 1;

		while (first_with_text < NUMBERS &&
		       (owners[first_with_text] != *text || claimed[first_with_text]))
			first_with_text++;
		assert_in_range(number, 1, NUMBERS - 1);
		assert_false(claimed[number]);
		if (first_with_text < NUMBERS)
			assert_int_equal(number, first_with_text);
		else
			assert_int_equal(owners[number], 0);
		claimed[number] = true;
		started[number] = (char)(one_in(4) ? 0 : *text);
	}
	for (uint32_t number; (number = history_take_unclaimed(history));) {
		assert_true(owners[number] && !claimed[number]);
		claimed[number] = true;
	}
	for (uint32_t number = 1; number < NUMBERS; number++) {
		assert_true(claimed[number] || !owners[number]);
		if (!started[number])
			continue;

		struct attempt attempt = { .task = number,
					   .number = 1,
					   .status.kind = STATUS_EXITED,
					   .command = (char[2]){ started[number] } };

		assert_int_equal(history_note(history, &attempt), !owners[number]);
		owners[number] = started[number];
	}
}

TEST(number_stays_with_its_text_and_repetition_through_any_edits)
{
	for (int trial = 0; trial < 500; trial++) {
		SCOPED(history_free) struct history history = { 0 };
		char owners[NUMBERS] = { 0 };

		for (int i = 0; i < RESUMES; i++)
			resume(&history, owners);
	}
}

TEST(late_line_of_an_earlier_attempt_does_not_undo_a_later_one)
{
	SCOPED(history_free) struct history history = { 0 };

	history_note(
		&history,
		&(struct attempt){ .task = 5, .number = 2, .status.kind = STATUS_EXITED, .command = "a" });
	history_note(&history,
		     &(struct attempt){ .task = 5, .number = 1, .status.kind = STATUS_LOST, .command = "a" });
	assert_true(status_succeeded(history_of(&history, 5).status));
	assert_int_equal(history_of(&history, 5).attempts, 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(number_stays_with_its_text_and_repetition_through_any_edits),
		cmocka_unit_test(late_line_of_an_earlier_attempt_does_not_undo_a_later_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
