/*
 * The interface that a vendor implements: one struct vendor, listed in one table. Code outside a vendor's
 * folder never tests which vendor it is dealing with.
 *
 * A kind of device that needs only nodes and a variable takes no code; see docs/declared-devices.md. To add
 * any other vendor:
 *
 * 1. Make src/vendor/NAME/ with one constant struct vendor. It needs its names, `masks`, `find`,
 *    `add_pci_card`, `hand_over` and `hide`; the rest is optional. vendor/google/ is the smallest example.
 * 2. In `find`, read only through machine/machine.h, so that snapshots and simulated machines work unchanged.
 *    Add every device, hide with a reason those that the vendor's runtime would not get, and number the rest.
 * 3. Load a vendor's library only in a query, which runs in the helper. Mark a device `is_incomplete` when
 *    the library that knows its use could not be asked.
 * 4. Append the record to the table in vendor/vendors.c, and raise VENDOR_COUNT. The ledger stores the
 *    position, so never insert.
 * 5. Give tests/support/ a class that writes the vendor's files into a sysroot, and test discovery and
 *    hand-over on it.
 */
#pragma once

#include "base/env.h"
#include "device/caps.h"
#include "device/container.h"
#include "device/health.h"

struct discovery;
struct partitioner;

enum id_style {
	IDS_AUTO,
	IDS_INDEX,
	IDS_UUID,
};

/* The devices of one vendor that a child is to have. There may be none. */
struct handover {
	const struct inventory *inventory;
	const struct device *const *devices;
	size_t count;
	enum id_style ids;
	double share;         /* of each device's total memory; 1 for whole devices */
	double compute_share; /* 0 where only memory is booked */
	bool is_measured;     /* the job books what it takes, so it must take no more than it needs */
};

/* A query that only the vendor's library can answer. `answer` runs in the helper process. */
struct query {
	const char *name;
	void (*answer)(void);
	/* The query changes nothing and loads no CUDA, so it may run in the caller if there is no helper. */
	bool is_harmless;
};

/* What a vendor's own runtime says of one device. Strings are empty where it does not say. */
struct runtime_device {
	char uuid[96];
	struct pci_address pci;
	uint64_t total;
	uint64_t free;
};

bool runtime_device_is(const struct runtime_device *seen, const struct device *device);

struct runtime_devices {
	struct runtime_device *items; /* in the runtime's order, for the caller to free */
	size_t count;
};

/* Functions for checking allot's answers against the vendor's runtime itself. */
struct runtime {
	const char *name;
	/*
	 * Lists the devices that a program started in the machine's environment gets. With `use`, it also
	 * starts work on each.
	 */
	int (*look)(const struct machine *machine, bool use, struct runtime_devices *devices,
		    struct error *error);
	/* Whether the runtime has been initialised in this process. */
	bool (*has_started)(void);
	/* Adds edge-case values to test for the first variable in the vendor's `masks`. */
	void (*add_odd_masks)(struct names *values, const struct inventory *inventory);
	/*
	 * The query "NAME BYTES PERCENT" allocates that much on the first device, and keeps the device that
	 * busy until SIGUSR1. It answers "ready 0 PID NANOS_TO_START", or "full" or "failed" with a reason.
	 */
	const char *load_query;
};

struct vendor {
	const char *name;         /* in JSON and on the command line */
	const char *title;        /* in sentences and ids */
	const char *fabric;       /* what its card-to-card link is called */
	const char *const *masks; /* the variables that choose its devices, up to a NULL */
	uint16_t pci_vendor;
	unsigned declared_number; /* if the configuration declares it, its number in the ledger; else 0 */

	/* Adds every device, hides those that the runtime would not get, and numbers the rest from 0. */
	void (*find)(struct discovery *discovery);
	/* Adds a card of `pci_vendor` that find() missed, with the reason why it cannot be used. */
	void (*add_pci_card)(struct discovery *discovery, const struct pci_card *card);
	/* Refines the links that were derived from the PCI tree. May be NULL. */
	void (*link)(const struct discovery *discovery, struct inventory *inventory);
	/* Sets the variables that show a child exactly these devices. */
	int (*hand_over)(const struct handover *handover, struct env_changes *env, struct error *error);
	/*
	 * Sets the variables that hide all of this vendor's devices from a child. If it is NULL, the first
	 * mask is made empty and the others are removed.
	 */
	void (*hide)(struct env_changes *env);

	/*
	 * For vendors whose devices go to a job only in fixed groups of `count`: returns the group that a
	 * device is in, or -1 if no job may have that many. A job gets one whole group. `group_rule` states
	 * the rule for messages. Both are NULL for most vendors.
	 */
	int (*group)(unsigned runtime_index, unsigned count);
	const char *group_rule;
	/* For messages: the rule on which devices one job can have together. NULL if there is none. */
	const char *combination_rule;

	/* Asks the driver what these usable devices can do. NULL where discovery has said all there is. */
	void (*learn)(const struct machine *machine, const struct device *devices, struct device_caps *caps,
		      size_t count);
	/* Tests a feature by running it on a device. May be NULL. */
	struct probe_result (*probe)(const struct machine *machine, const struct device *device,
				     enum probe probe);

	const char *slurm_flag;          /* the gres.conf flag that makes Slurm set its variable; or NULL */
	bool known_to_hyperqueue;        /* if so, HyperQueue sets the first of its masks */
	const char *resource_name;       /* of its devices, in CDI and Kubernetes */
	const char *partition_resources; /* the prefix of its partitions' resource names; or NULL */
	/*
	 * For vendors with several Kubernetes resource names: adds this device's, or nothing if that is not
	 * known. May be NULL.
	 */
	void (*name_resource)(struct text *name, const struct machine *machine, const struct device *device);
	const struct control_node *control_nodes; /* ended by one with no path; or NULL */
	/* A variable that every container with its devices gets. The name is NULL if there is none. */
	struct {
		const char *name;
		const char *value;
	} container_variable;
	/* Adds any device nodes that the device needs besides its `node`. May be NULL. */
	int (*add_further_nodes)(struct names *nodes, const struct machine *machine,
				 const struct device *device);
	/*
	 * Adds the host's driver files that a container needs: all of `folder`, where they were installed, or
	 * if that is NULL, those that the dynamic loader finds.
	 * NULL for vendors whose images bring their own.
	 */
	int (*add_driver)(struct mounts *mounts, const struct machine *machine, const char *folder,
			  struct error *error);

	/*
	 * Appends new events to `health`, and overwrites its other fields. `machine->persistent_helpers` must
	 * be set, since the helper has to stay running between calls. May be NULL.
	 */
	int (*watch)(const struct machine *machine, struct device_health *health, struct error *error);
	const char *event_name; /* printed before an event's code, such as "Xid" */

	const struct partitioner *partitioner; /* or NULL */
	const struct runtime *runtime;         /* or NULL */
	const struct query *queries;           /* ended by one with no name; or NULL */
};

static inline bool vendor_is_declared(const struct vendor *vendor)
{
	return vendor->declared_number != 0;
}

/* The name may be followed by the query's arguments. NULL if the vendor has no such query. */
static inline const struct query *vendor_find_query(const struct vendor *vendor, const char *name)
{
	for (const struct query *query = vendor->queries; query && query->name; query++)
		if (after_prefix(name, query->name) == name + strcspn(name, " "))
			return query;
	return NULL;
}

/* Asks each vendor. One entry for each usable device, for the caller to free. NULL if memory ran out. */
struct device_caps *device_caps_learn(const struct machine *machine, const struct inventory *inventory);

/*
 * Adds the device nodes needed to use this device, the card's own node first. Partitions of one card may
 * share some or all of their nodes, so nodes that are already in the list are skipped.
 */
int device_add_nodes(struct names *nodes, const struct machine *machine, const struct device *device,
		     struct error *error);
/* Adds the vendor's control nodes that exist. Fails if one that a container needs is missing. */
int vendor_add_control_nodes(struct names *nodes, const struct machine *machine, const struct vendor *vendor,
			     struct error *error);
