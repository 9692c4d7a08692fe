/* The device nodes and driver files that a container needs, or that a process is confined to. */
#pragma once

#include "device/inventory.h"

/* A device node that all of a vendor's devices share. */
struct control_node {
	const char *path;
	const char *remedy; /* what to do if the node is missing; NULL if it is optional */
};

/* A host file or folder that is mounted read-only in a container. */
struct mount {
	char *from;
	char *to;
};

struct mounts {
	struct mount *items;
	size_t count;
};

#define SCOPED_MOUNTS SCOPED(mounts_free) struct mounts

/* Mounts `from` as `folder`/`name`. */
int mounts_add(struct mounts *mounts, const char *from, const char *folder, const char *name);
void mounts_free(struct mounts *mounts);

/*
 * Adds the device nodes needed to use this device, the card's own node first. Partitions of one card may
 * share some or all of their nodes, so nodes that are already in the list are skipped.
 */
int device_add_nodes(struct names *nodes, const struct machine *machine, const struct device *device,
		     struct error *error);
/* Adds the vendor's control nodes that exist. Fails if one that a container needs is missing. */
int vendor_add_control_nodes(struct names *nodes, const struct machine *machine, const struct vendor *vendor,
			     struct error *error);
