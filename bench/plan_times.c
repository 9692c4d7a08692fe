/*
 * Times the MIG planner. For each card it prints the number of plans, and the mean and longest in
 * milliseconds.
 */
#include "../tests/unit/mig_cards.h"
#include "base/hash.h"

#define RANDOM_PLANS 20000

struct times {
	size_t count;
	double sum;
	double longest;
};

/* The process's own time, so that a busy machine does not show as a slow plan. */
static double cpu_milliseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static unsigned below(size_t limit)
{
	static uint64_t draws;

	return hash_mix(1, ++draws) % limit;
}

/* A refusal's target is the nearest layout, so the result is always one that the card allows. */
static struct mig_layout time_plan(struct times *times, const struct mig_card *card,
				   const struct mig_spec *spec)
{
	struct mig_layout target;
	struct error error;
	double began = cpu_milliseconds();

	mig_plan(card, spec, &target, &error);

	double taken = cpu_milliseconds() - began;

	times->count++;
	times->sum += taken;
	times->longest = MAX(times->longest, taken);
	return target;
}

/* Each plan starts from the last one's layout, of which a third is in use. Some counts are "max". */
static void time_random_plans(struct times *times, struct mig_card *card)
{
	for (int round = 0; round < RANDOM_PLANS; round++) {
		struct multiset counts = { 0 };

		for (unsigned left = 1 + below(8); left > 0; left--)
			counts.of[below(card->profile_count)]++;

		struct mig_spec spec = spec_for(&counts, card);

		for (size_t i = 0; i < spec.count; i++)
			if (below(4) == 0)
				spec.wants[i].count = MIG_AS_MANY_AS_FIT;
		card->layout = time_plan(times, card, &spec);
		for (size_t i = 0; i < card->layout.count; i++)
			if (below(3) == 0)
				COPY(card->layout.instances[i].user, "a job");
			else
				card->layout.instances[i].user[0] = '\0';
	}
}

int main(int argc, char **argv)
{
	FILE *file = argc == 2 ? fopen(argv[1], "re") : NULL;

	if (!file) {
		fputs("usage: plan_times tests/fixtures/mig-cards.txt\n", stderr);
		return EXIT_FAILURE;
	}
	for (struct model model; read_model(&model, file);) {
		struct multiset counts = { 0 };
		struct times times = { 0 };

		do {
			struct mig_spec spec = spec_for(&counts, &model.card);

			time_plan(&times, &model.card, &spec);
		} while (next_multiset(&counts, &model.card));
		time_random_plans(&times, &model.card);
		printf("%zu %f %f %s\n", times.count, times.sum / (double)times.count, times.longest,
		       model.card.name);
	}
	fclose(file);
	return EXIT_SUCCESS;
}
