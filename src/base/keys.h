/* A small set of 64-bit keys. */
#pragma once

#include "base/util.h"

struct key_set {
	uint64_t *items;
	size_t count;
};

#define SCOPED_KEYS SCOPED(key_set_free) struct key_set

static inline bool key_set_has(const struct key_set *set, uint64_t key)
{
	for (size_t i = 0; i < set->count; i++)
		if (set->items[i] == key)
			return true;
	return false;
}

/* Returns -1 if memory ran out. */
static inline int key_set_add(struct key_set *set, uint64_t key)
{
	uint64_t *added = APPEND(set->items, set->count);

	if (added)
		*added = key;
	return added ? 0 : -1;
}

static inline void key_set_free(struct key_set *set)
{
	free(set->items);
	*set = (struct key_set){ 0 };
}
