#include "policy/request.h"

#include "unit.h"

static uint64_t random_total(void)
{
	return (1 + roll(512 * 1024)) * MIB;
}

TEST(parts_that_fit_in_memory_fit_as_shares)
{
	for (int trial = 0; trial < 100000; trial++) {
		uint64_t total = random_total();
		uint64_t parts = 1 + roll(16);
		uint64_t share = share_of_memory(total / parts, total);

		assert_true(parts * share <= WHOLE);
		assert_true((parts + 1) * share > WHOLE);
	}
}

TEST(share_gives_back_its_memory_to_within_a_unit)
{
	for (int trial = 0; trial < 100000; trial++) {
		uint64_t total = random_total();
		uint64_t memory = (1 + roll(total / MIB)) * MIB;

		assert_in_range(memory_of_share(share_of_memory(memory, total), total),
				memory - total / WHOLE - 2, memory);
	}
}

TEST(any_memory_is_some_share_and_too_much_is_more_than_whole)
{
	assert_int_equal(share_of_memory(1, 80 * GIB), 1);
	assert_int_equal(share_of_memory(80 * GIB, 80 * GIB), WHOLE);
	assert_true(share_of_memory(80 * GIB + 1, 80 * GIB) > WHOLE);
	assert_true(share_of_memory(1, UNKNOWN) > WHOLE);
	assert_true(share_of_memory(1, 0) > WHOLE);
}

TEST(amounts_read_as_people_say_them)
{
	static const struct {
		unsigned count;
		uint64_t share, memory;
		const char *words;
	} rows[] = {
		{ 0, WHOLE, 0, "0 GPUs" },
		{ 1, WHOLE, 0, "1 GPU" },
		{ 1, WHOLE / 4, 0, "0.25 of a GPU" },
		{ 2, WHOLE, 20 * GIB, "20.0 GiB on each of 2 GPUs" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		SCOPED_TEXT out = { 0 };

		describe_amount(&out, rows[i].count, rows[i].share, rows[i].memory);
		assert_string_equal(text_string(&out), rows[i].words);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(parts_that_fit_in_memory_fit_as_shares),
		cmocka_unit_test(share_gives_back_its_memory_to_within_a_unit),
		cmocka_unit_test(any_memory_is_some_share_and_too_much_is_more_than_whole),
		cmocka_unit_test(amounts_read_as_people_say_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
