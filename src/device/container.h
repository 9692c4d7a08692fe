/* What confines a process to some devices, or lets a container reach them: their nodes and their driver. */
#pragma once

#include "device/inventory.h"

/* A node that all of a vendor's devices have in common. */
struct control_node {
	const char *path;
	const char *remedy; /* for its absence; NULL if one can do without it */
};

/* A file or folder of the host's, which a container gets to read. */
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
 * Adds the nodes that lead to this device, the card's first. Partitions of one card may have some or all of
 * them in common, and none is added that the list has already.
 */
int device_add_nodes(struct names *nodes, const struct machine *machine, const struct device *device,
		     struct error *error);
/* Adds the control nodes that there are. Fails if one is missing that a container needs. */
int vendor_add_control_nodes(struct names *nodes, const struct machine *machine, const struct vendor *vendor,
			     struct error *error);
