/* Finds this process's rank on its node, from the variables that its launcher set. */
#pragma once

#include "base/bitset.h"
#include "base/error.h"

#define MOST_RANKS 10000

/* Which of the node's devices the launcher lets a rank see. */
enum visibility {
	VISIBLE_NODE, /* the devices of all the node's ranks */
	VISIBLE_PART, /* some of them, which other ranks may or may not see too */
	VISIBLE_OWN,  /* those that the launcher gave to this rank alone */
};

struct launcher {
	const char *name;
	const char *rank_variable;
	const char *size_variable;
	/* Computes the node's rank count if size_variable is not just that. UNKNOWN on failure. */
	uint64_t (*read_size)(const char *value);
	/* NULL if the launcher gives no way to tell, in which case VISIBLE_NODE is assumed. */
	enum visibility (*visibility)(size_t visible, size_t ranks);
	/* Whether the launcher has given every rank the same CPUs. May be NULL. */
	bool (*binds_all_alike)(void);
	const char *unbound; /* the launcher's option that turns off CPU binding, or NULL */
	bool picks_by_rank;  /* its programs take the device whose index is their rank */
};

struct rank {
	const struct launcher *launcher;
	size_t number;
	size_t count;
};

/* A `count` other than 0 overrides the launcher's number of ranks on this node. */
int rank_find(struct rank *rank, size_t count, struct error *error);
/* The CPUs of all the node's ranks, which are more than this rank's own if the launcher has bound it. */
struct bitset rank_common_cpus(const struct rank *rank);
