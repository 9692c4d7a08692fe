/* One look at the machine: the devices that could be offered, and what a container needs to reach them. */
#pragma once

#include "kubelet/config.h"
#include "kubelet/notices.h"
#include "kubelet/quarantine.h"
#include "vendor/vendors.h"

#define RESOURCE_NAME_SIZE 64

/* A device as it is offered to the kubelet. */
struct ware {
	struct device device; /* a copy, without its processes. Its index is -1 once it cannot be used */
	struct names nodes;
	char own_resource[RESOURCE_NAME_SIZE]; /* its name beside devices of other kinds */
	unsigned shares;

	/* The roster's part. */
	const char *resource;
	struct quarantine quarantine;
	bool is_healthy;
};

/* What all of a vendor's devices need. */
struct supplies {
	struct names control_nodes;
	struct mounts driver;
	struct error lack; /* its code is 0 if nothing is missing */
};

struct census {
	struct inventory inventory;
	struct ware *wares;
	size_t count;
	struct supplies supplies[VENDOR_COUNT];
};

#define FOR_EACH_WARE(each, census)                                                                          \
	for (struct ware *each = (census)->wares; (each) && (each) < (census)->wares + (census)->count;      \
	     (each)++)

/* It may wait for a driver. Each device that is left out gets a notice. NULL after a failure. */
struct census *census_take(const struct machine *machine, const struct config *config,
			   struct notices *notices);
struct ware *census_find(const struct census *census, const char *id, size_t length);
void census_free(struct census *census);
