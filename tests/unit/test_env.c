#include "base/env.h"

#include "unit.h"

#define SCOPED_CHANGES SCOPED(env_free) struct env_changes

static void check(const struct env_changes *changes, char *const *inherited, const char *expected)
{
	SCOPED_MEMORY char **result = env_apply(changes, inherited);
	SCOPED_TEXT joined = { 0 };

	for (char **entry = result; *entry; entry++) {
		text_separate(&joined, " ");
		text_add(&joined, *entry);
	}
	assert_string_equal(text_string(&joined), expected);
}

/* Applies the changes to this process's environment, as if it were the child. */
static void inherit(const struct env_changes *changes)
{
	SCOPED_MEMORY char **result = env_apply(changes, (char *[]){ NULL });

	for (char **entry = result; *entry; entry++) {
		SCOPED_MEMORY char *name = strndup(*entry, strcspn(*entry, "="));

		setenv(name, *entry + strlen(name) + 1, 1);
	}
}

TEST(last_word_on_a_name_holds)
{
	SCOPED_CHANGES changes = { 0 };

	env_set(&changes, "A", "%d", 1);
	env_unset(&changes, "A");
	env_unset(&changes, "B");
	env_set(&changes, "B", "%s", "");
	check(&changes, (char *[]){ "A=0", "B=0", NULL }, "B=");
}

TEST(every_copy_of_a_name_goes_and_no_longer_name)
{
	SCOPED_CHANGES changes = { 0 };

	env_set(&changes, "AB", "x=y");
	check(&changes, (char *[]){ "AB=1", "A=2", "ABC=3", "AB=4", NULL }, "A=2 ABC=3 AB=x=y");
}

TEST(suggestion_yields_to_the_user_but_not_to_an_enclosing_allot)
{
	SCOPED_CHANGES outer = { 0 };
	SCOPED_CHANGES inner = { 0 };
	SCOPED_CHANGES overruled = { 0 };

	clearenv();
	env_suggest(&outer, "FRACTION", "0.5");
	inherit(&outer);
	assert_string_equal(getenv("FRACTION"), "0.5");
	env_suggest(&inner, "FRACTION", "0.25");
	inherit(&inner);
	assert_string_equal(getenv("FRACTION"), "0.25");
	setenv("FRACTION", "0.2", 1);
	env_suggest(&overruled, "FRACTION", "0.1");
	inherit(&overruled);
	assert_string_equal(getenv("FRACTION"), "0.2");
}

TEST(empty_setting_is_none)
{
	setenv("SETTING", "", 1);
	assert_null(env_setting("SETTING"));
	setenv("SETTING", "0", 1);
	assert_string_equal(env_setting("SETTING"), "0");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(last_word_on_a_name_holds),
		cmocka_unit_test(every_copy_of_a_name_goes_and_no_longer_name),
		cmocka_unit_test(suggestion_yields_to_the_user_but_not_to_an_enclosing_allot),
		cmocka_unit_test(empty_setting_is_none),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
