/* Machines to try allot on. They are modelled on real ones, and go through ordinary discovery. */
#pragma once

#include "base/error.h"
#include "machine/recording.h"

struct builtin_machine {
	const char *name; /* NULL ends the table */
	void (*record)(struct recording *machine);
};

extern const struct builtin_machine builtin_machines[];

int builtin_record(struct recording *recording, const char *name, struct error *error);
