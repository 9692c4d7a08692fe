/*
 * Machines to try allot on. They are made up, in the shape of real ones, and go through ordinary discovery.
 */
#pragma once

#include "base/error.h"
#include "machine/recording.h"

struct builtin_machine {
	const char *name; /* NULL ends the table */
	void (*record)(struct recording *machine);
};

extern const struct builtin_machine builtin_machines[];

int builtin_record(struct recording *recording, const char *name, struct error *error);
