/* Whole sweeps in miniature, with devices or tasks that are known to be bad. */
#include "sweep/dispatch/failures.h"

#include "unit.h"

#define DEVICES 4
#define TASKS 60

struct trial {
	uint64_t bad_devices;
	uint64_t bad_tasks;
	struct device_failures devices[DEVICES];
	struct failures failures;
	struct attempt_history tracks[TASKS];
	unsigned attempts[TASKS];
};

static int choose_device(const struct trial *trial, size_t task)
{
	struct bitset candidates = bitset_from_list("0-3");
	int device = (int)roll(DEVICES);

	avoid_if_possible(&candidates, &trial->failures.set_aside, 1);
	avoid_if_possible(&candidates, &trial->tracks[task].last, 1);
	avoid_if_possible(&candidates, &trial->failures.resting, 1);
	while (!bitset_has(&candidates, device))
		device = (device + 1) % DEVICES;
	return device;
}

/* Each task has one retry. Returns whether that is now due. */
static bool attempt(struct trial *trial, size_t task)
{
	int device = choose_device(trial, task);
	bool succeeded = !in_set(trial->bad_devices, device) && !in_set(trial->bad_tasks, task);
	bool will_retry = !succeeded && trial->attempts[task]++ == 0;
	struct bitset devices = { 0 };

	bitset_add(&devices, device);
	failures_note(&trial->failures, &trial->tracks[task], &devices, succeeded, will_retry);
	return will_retry;
}

/* Retries are put off at random, as they are while the other devices are busy. */
static void run_trial(struct trial *trial)
{
	size_t due[TASKS];
	size_t due_count = 0;

	trial->failures.devices = trial->devices;
	for (size_t task = 0, retried = 0; task < TASKS || retried < due_count;) {
		if (retried < due_count && (task == TASKS || one_in(3)))
			attempt(trial, due[retried++]);
		else if (attempt(trial, task++))
			due[due_count++] = task - 1;
	}
	for (int device = 0; device < DEVICES; device++)
		assert_int_equal(trial->devices[device].pending, 0);
	assert_true(bitset_is_empty(&trial->failures.resting));
}

TEST(bad_tasks_never_condemn_a_good_device)
{
	for (int round = 0; round < 200; round++) {
		struct trial trial = { .bad_tasks = PICK(UINT64_MAX, hash_mix(1, round), 0xffffff00) };

		run_trial(&trial);
		assert_true(bitset_is_empty(&trial.failures.set_aside));
	}
}

TEST(bad_device_is_set_aside_after_three_failures)
{
	for (int round = 0; round < 200; round++) {
		struct trial trial = { .bad_devices = 1U << roll(DEVICES) };
		unsigned failures = 0;

		run_trial(&trial);
		for (size_t task = 0; task < TASKS; task++)
			failures += trial.attempts[task];
		assert_int_equal(trial.failures.set_aside.words[0], trial.bad_devices);
		assert_int_equal(failures, FAILURES_IN_A_ROW);
	}
}

TEST(avoiding_never_leaves_too_few_devices)
{
	struct bitset avoided = bitset_from_list("0-1");
	struct bitset candidates = bitset_from_list("0-2");

	avoid_if_possible(&candidates, &avoided, 2);
	assert_int_equal(candidates.words[0], 7);
	avoid_if_possible(&candidates, &avoided, 1);
	assert_int_equal(candidates.words[0], 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bad_tasks_never_condemn_a_good_device),
		cmocka_unit_test(bad_device_is_set_aside_after_three_failures),
		cmocka_unit_test(avoiding_never_leaves_too_few_devices),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
