/* Which rank this process is among those of its node, by the variables of whatever launched it. */
#pragma once

#include "base/bitset.h"
#include "base/error.h"

#define MOST_RANKS 10000

/* What the devices are that a rank can use. */
enum visibility {
	VISIBLE_NODE, /* those of all the node's ranks */
	VISIBLE_PART, /* some of them, which other ranks may or may not see too */
	VISIBLE_OWN,  /* those that the launcher dealt to this rank alone */
};

struct launcher {
	const char *name;
	const char *rank_variable;
	const char *size_variable;
	/* Where the size takes more than reading that variable. UNKNOWN if it cannot be had. */
	uint64_t (*read_size)(const char *value);
	/* NULL where there is no telling, and SIGHT_NODE is assumed. */
	enum visibility (*visibility)(size_t visible, size_t ranks);
	/* Whether it has given every rank the same CPUs. May be NULL. */
	bool (*binds_all_alike)(void);
	const char *unbound; /* its option for leaving the CPUs alone, or NULL */
	bool picks_by_rank;  /* its programs take the device whose index is their rank */
};

struct rank {
	const struct launcher *launcher;
	size_t number;
	size_t count;
};

/* A count other than 0 is taken in place of the launcher's. */
int rank_find(struct rank *rank, size_t count, struct error *error);
/* The CPUs that the node's ranks have between them. They are more than this one's if it has been bound. */
struct bitset rank_common_cpus(const struct rank *rank);
