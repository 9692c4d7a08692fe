/* The options of allot_lease_new. They are read by the very functions that read those of `allot run`. */
#pragma once

#include "base/names.h"
#include "policy/request.h"
#include "vendor/cuda/need.h"

struct wishes {
	struct request request;
	enum id_style ids;
	const char *machine;
	const char *command;
	struct names copies; /* of the options, into which the strings above point */
};

int wishes_read(struct wishes *wishes, const char *const *options, struct error *error);
