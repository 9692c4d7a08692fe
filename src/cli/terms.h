/* From options to the terms of a sweep's tasks. */
#pragma once

#include "capability/capabilities.h"
#include "cli/settings.h"
#include "lease/lease.h"
#include "sweep/task.h"

struct terms_context {
	const struct settings *settings;
	struct context *context;
	bool unchecked; /* against the machine: the nodes of a cluster do that, and a dry run may have no
			   device */
};

/* The terms of the command line with the words of an #allot line on top. `opaque` is a terms_context. */
int terms_read(const void *opaque, char **words, struct terms *terms, struct error *error);
