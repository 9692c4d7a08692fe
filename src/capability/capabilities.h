/* Putting needs to a site's devices. The driver is asked once, and only when the first need is. */
#pragma once

#include "lease/lease.h"
#include "vendor/cuda/rules.h"

enum probing {
	PROBING_NONE,
	PROBING_CACHED,
	PROBING_AFRESH,
};

struct capabilities {
	struct context *context;
	enum probing probing;
	/* Both by index. */
	struct device_caps *caps;
	struct {
		struct probe_result of[PROBE_COUNT];
	} * probed;
};

#define SCOPED_CAPABILITIES SCOPED(capabilities_free) struct capabilities

struct capability_result capabilities_ask(struct capabilities *capabilities, const struct need *need,
					  size_t index);
/*
 * The answer for all of these devices, with the reason of the first that decides it. With no device it is no;
 * or unknown, where cards are here and their driver is at fault.
 */
struct capability_result capabilities_ask_all(struct capabilities *capabilities, const struct need *need,
					      const struct bitset *devices);
/* Keeps the candidates that meet every need for certain. Fails with ERROR_IMPOSSIBLE if fewer than `count`
 * do. */
int capabilities_filter(struct capabilities *capabilities, const struct needs *needs,
			struct bitset *candidates, unsigned count, struct error *error);
/* Sets the order's candidates. Whatever can never be met is refused here, before the state folder is touched.
 */
int capabilities_find_candidates(struct capabilities *capabilities, const struct needs *needs,
				 struct lease_order *order, struct error *error);
/* The devices that an answer is for: those of a list as --device takes it, or with NULL all that a job could
 * get. */
int capabilities_choose(const struct capabilities *capabilities, const char *list, struct bitset *devices,
			struct error *error);
void capabilities_free(struct capabilities *capabilities);
