/* Brute force for the tests of MIG policy: a list of every layout that each card allows. */
#pragma once

#include "mig_cards.h"
#include "unit.h"

#define MOST_PLACES 64

struct place {
	unsigned profile;
	unsigned start;
};

/* A layout is a set of places. */
struct oracle {
	struct model model;
	struct place places[MOST_PLACES];
	size_t place_count;
	struct legal {
		uint64_t layout;
		uint64_t multiset;
	} * legal;
	size_t legal_count;
};

static inline struct multiset counts_in(const struct oracle *oracle, uint64_t layout)
{
	struct multiset counts = { 0 };

	for (size_t i = 0; i < oracle->place_count; i++)
		counts.of[oracle->places[i].profile] += in_set(layout, i);
	return counts;
}

static inline uint64_t key_of(struct multiset counts)
{
	uint64_t key = 0;

	for (size_t p = 0; p < 16; p++)
		key |= (uint64_t)counts.of[p] << 4 * p;
	return key;
}

static inline bool is_legal(const struct oracle *oracle, uint64_t layout)
{
	struct multiset counts = counts_in(oracle, layout);
	struct model left = oracle->model;
	bool taken[MIG_MOST_SLOTS] = { false };

	for (size_t i = 0; i < oracle->place_count; i++) {
		const struct mig_profile *profile = &left.card.profiles[oracle->places[i].profile];

		if (!in_set(layout, i))
			continue;
		if (counts.of[oracle->places[i].profile] > profile->most ||
		    __builtin_sub_overflow(left.slices, profile->slices, &left.slices))
			return false;
		for (size_t kind = 0; kind < MIG_ENGINE_KINDS; kind++)
			if (__builtin_sub_overflow(left.engines[kind], profile->engines[kind],
						   &left.engines[kind]))
				return false;
		for (unsigned slot = oracle->places[i].start; slot < oracle->places[i].start + profile->size;
		     slot++) {
			if (taken[slot])
				return false;
			taken[slot] = true;
		}
	}
	return true;
}

static inline void list_legal(struct oracle *oracle, uint64_t layout, size_t next)
{
	if (!is_legal(oracle, layout))
		return;
	*APPEND(oracle->legal, oracle->legal_count) =
		(struct legal){ layout, key_of(counts_in(oracle, layout)) };
	for (size_t i = next; i < oracle->place_count; i++)
		list_legal(oracle, layout | UINT64_C(1) << i, i + 1);
}

static inline void for_each_card(void (*check)(struct oracle *oracle))
{
	FILE *file = fopen(FIXTURES "/mig-cards.txt", "re");
	size_t cards = 0;

	assert_non_null(file);
	for (struct oracle oracle = { 0 }; read_model(&oracle.model, file); oracle = (struct oracle){ 0 }) {
		for (unsigned start = 0; start < MIG_MOST_SLOTS; start++)
			for (unsigned p = 0; p < oracle.model.card.profile_count; p++)
				if (in_set(oracle.model.card.profiles[p].starts, start))
					oracle.places[oracle.place_count++] = (struct place){ p, start };
		list_legal(&oracle, 0, 0);
		check(&oracle);
		free(oracle.legal);
		cards++;
	}
	fclose(file);
	assert_int_equal(cards, 5);
}

static inline uint64_t as_set(const struct oracle *oracle, const struct mig_layout *layout)
{
	uint64_t set = 0;

	for (size_t i = 0; i < oracle->place_count; i++)
		set |= (uint64_t)(mig_find_instance(layout, oracle->places[i].profile,
						    oracle->places[i].start) != NULL)
		       << i;
	assert_int_equal(size_of_set(set), layout->count);
	return set;
}

static inline void lay_out(struct oracle *oracle, uint64_t layout, uint64_t busy)
{
	struct mig_card *card = &oracle->model.card;

	card->layout.count = 0;
	for (size_t i = 0; i < oracle->place_count; i++) {
		struct mig_instance instance = { .profile = oracle->places[i].profile,
						 .start = oracle->places[i].start };

		instance.computes.of_size[card->profiles[instance.profile].slices] = 1;
		if (in_set(busy, i))
			COPY(instance.user, "alice");
		if (in_set(layout, i))
			card->layout.instances[card->layout.count++] = instance;
	}
}
