/* Putting needs to a site's devices. The driver is asked once, and only when the first need is. */
#pragma once

#include "lease/lease.h"
#include "vendor/cuda/rules.h"

enum probing {
	PROBING_NONE,
	PROBING_CACHED,
	PROBING_AFRESH,
};

struct abilities {
	struct site *site;
	enum probing probing;
	/* Both by index. */
	struct traits *traits;
	struct {
		struct probe_result of[PROBE_COUNT];
	} * probed;
};

#define SCOPED_ABILITIES SCOPED(abilities_free) struct abilities

struct ruling abilities_ask(struct abilities *abilities, const struct need *need, size_t index);
/*
 * The answer for all of these devices, with the reason of the first that decides it. With no device it is no;
 * or unknown, where cards are here and their driver is at fault.
 */
struct ruling abilities_ask_all(struct abilities *abilities, const struct need *need,
				const struct bitset *devices);
/* Keeps the candidates that meet every need for certain. Fails with ERROR_IMPOSSIBLE if fewer than `count`
 * do. */
int abilities_narrow(struct abilities *abilities, const struct needs *needs, struct bitset *candidates,
		     unsigned count, struct error *error);
/* Sets the order's candidates. Whatever can never be met is refused here, before the state folder is touched.
 */
int abilities_find_candidates(struct abilities *abilities, const struct needs *needs,
			      struct lease_order *order, struct error *error);
/* The devices that an answer is for: those of a list as --device takes it, or with NULL all that a job could
 * get. */
int abilities_choose(const struct abilities *abilities, const char *list, struct bitset *devices,
		     struct error *error);
void abilities_free(struct abilities *abilities);
