/* What a successful task leaves behind: waited for while it uses the device, else ended after a time. */
#pragma once

#include "job/job.h"

struct leftovers {
	uint32_t task;
	nanos linger;
	nanos last_use; /* at first, when the command ended */
	bool reviewed;
	bool use_devices; /* as of the last review */
	bool logged;
};

/* Ends them if it is time to. Returns when to be called again. */
nanos leftovers_review(struct leftovers *leftovers, struct watch *watch);
