/* A site's rules, as its configuration file gives them. Pure. */
#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "base/names.h"

/* All zeros is no rule at all. */
struct rules {
	char *path; /* of the file, for messages; or NULL */
	unsigned max_gpus_per_user;
	nanos max_time;
	nanos idle_timeout;
	bool only_root_drains;
	struct names warnings;
};

/* The text is changed. A bad value is an error with its line. What is merely unknown gets a warning. */
int rules_parse(struct rules *rules, char *text, size_t length, struct error *error);
void rules_free(struct rules *rules);

/* Refuses a request for that many shares in all, if it is more than one user may hold. */
int rules_check_amount(const struct rules *rules, uint64_t amount, struct error *error);
/* Whether the error is that function's, and so has nothing to do with the devices that there are. */
bool rules_refused_amount(const struct error *error);
/* A limit that is FOREVER becomes the rule's, and a longer one than that is refused. */
int rules_apply_limit(const struct rules *rules, nanos *limit, nanos most, const char *option,
		      const char *rule, struct error *error);
