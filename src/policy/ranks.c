#include "policy/ranks.h"

#include "device/vendor.h"

static int by_cpus(const void *left, const void *right)
{
	const struct device *a = *(const struct device *const *)left;
	const struct device *b = *(const struct device *const *)right;

	/* As unsigned numbers, so that a device with no known CPU comes last. */
	return COMPARE((unsigned)bitset_next(&a->cpus, 0), (unsigned)bitset_next(&b->cpus, 0))
		       ?: pci_compare(&a->pci, &b->pci) ?: COMPARE(a->partition, b->partition) ?: COMPARE(a->index, b->index);
}

void deck_sort(struct deck *deck)
{
	qsort(deck->devices, deck->count, sizeof(struct device *), by_cpus);
}

static bool go_together(const struct deck *deck, struct hand hand)
{
	const struct vendor *vendor = deck->devices[hand.first]->vendor;

	for (size_t i = hand.first; i < hand.first + hand.count; i++)
		if (deck->devices[i]->company != COMPANY_ANY || deck->devices[i]->vendor != vendor)
			return false;
	return !vendor->group;
}

struct hand deck_hand(const struct deck *deck, size_t rank)
{
	if (deck->in_turn)
		return (struct hand){ rank % deck->count, 1 };

	size_t size = MAX(deck->count / deck->ranks, 1);
	struct hand hand = { rank * (deck->count / size) / deck->ranks * size, size };

	if (!go_together(deck, hand))
		hand.count = 1;
	return hand;
}

struct bitset deck_cpus_near(const struct deck *deck, struct hand hand)
{
	struct bitset near = { 0 };

	for (size_t i = hand.first; i < hand.first + hand.count; i++)
		bitset_unite(&near, &deck->devices[i]->cpus);
	return near;
}

/* Some CPUs that are all near the very same ranks, and one rank's place among those. */
struct claim {
	struct bitset cpus;
	size_t ranks;
	size_t position;
};

static struct claim first_claim(const struct deck *deck, size_t rank, const struct bitset *cpus)
{
	struct claim claim = { .cpus = *cpus };
	int cpu = bitset_next(cpus, 0);

	for (size_t other = 0; other < deck->ranks; other++) {
		struct bitset near = deck_cpus_near(deck, deck_hand(deck, other));

		if (bitset_has(&near, cpu)) {
			bitset_intersect(&claim.cpus, &near);
			claim.ranks++;
			claim.position += other < rank;
		} else {
			bitset_subtract(&claim.cpus, &near);
		}
	}
	return claim;
}

static struct bitset share_of(const struct claim *claim, const struct cores *cores)
{
	uint16_t core_of[BITSET_SIZE] = { 0 };
	struct bitset left = claim->cpus;
	struct bitset share = { 0 };
	size_t count = 0;

	if (claim->ranks <= 1)
		return claim->cpus;
	FOR_EACH_BIT (cpu, &left) {
		struct bitset threads = cores->threads_of(cores->context, cpu);

		core_of[cpu] = count;
		FOR_EACH_BIT (thread, &threads)
			core_of[thread] = count;
		bitset_subtract(&left, &threads);
		count++;
	}

	size_t first = claim->position * count / claim->ranks;
	size_t end = MAX((claim->position + 1) * count / claim->ranks, first + 1);

	FOR_EACH_BIT (cpu, &claim->cpus)
		if (core_of[cpu] >= first && core_of[cpu] < end)
			bitset_add(&share, cpu);
	return share;
}

struct bitset deck_cpus(const struct deck *deck, size_t rank, const struct cores *cores)
{
	struct bitset near = deck_cpus_near(deck, deck_hand(deck, rank));
	struct bitset own = { 0 };

	bitset_intersect(&near, &cores->cpus);
	while (!bitset_is_empty(&near)) {
		struct claim claim = first_claim(deck, rank, &near);
		struct bitset share = share_of(&claim, cores);

		bitset_unite(&own, &share);
		bitset_subtract(&near, &claim.cpus);
	}
	return own;
}
