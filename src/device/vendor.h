/* A vendor is one record in one table. Nothing outside its own folder asks which vendor it has. */
#pragma once

#include "base/env.h"
#include "device/caps.h"
#include "device/container.h"
#include "device/discovery.h"
#include "device/health.h"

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
	double share; /* of each device; 1 for whole ones */
};

/* Something that only the vendor's library knows. `answer` runs in the helper process. */
struct query {
	const char *name;
	void (*answer)(void);
	bool is_harmless; /* it changes nothing and loads no CUDA, so where there is no helper the caller may
			     run it */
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

/* The means to check allot's answers against the runtime itself. */
struct runtime {
	const char *name;
	/* What a program started in the machine's environment gets. With `use`, it also starts work on each.
	 */
	int (*look)(const struct machine *machine, bool use, struct runtime_devices *devices,
		    struct error *error);
	/* Whether it has been started in this very process. */
	bool (*has_started)(void);
	/* Adds awkward values for the first of the vendor's masks. */
	void (*add_odd_masks)(struct names *values, const struct inventory *inventory);
};

struct vendor {
	const char *name;         /* in JSON and on the command line */
	const char *title;        /* in sentences and ids */
	const char *fabric;       /* what its card-to-card link is called */
	const char *const *masks; /* the variables that choose its devices, up to a NULL */
	uint16_t pci_vendor;

	/* Adds every device, hides those that the runtime would not get, and numbers the rest from 0. */
	void (*find)(struct discovery *discovery);
	/* Adds, with its reason, a card of this vendor's that is on the bus and that find() did not meet. */
	void (*add_stray)(struct discovery *discovery, const struct pci_card *card);
	/* Improves on the links that the PCI tree gave. May be NULL. */
	void (*link)(const struct discovery *discovery, struct inventory *inventory);
	/* Sets the variables that show a child exactly these devices. */
	int (*hand_over)(const struct handover *handover, struct env_changes *env, struct error *error);
	/* Sets the variables that show it none. */
	void (*hide)(struct env_changes *env);

	/*
	 * Where a job cannot have just any devices: which of the groups of `count` a device is in, or -1 if
	 * no job may have so many. A job gets one whole group. NULL for most vendors, as is the rule in
	 * words.
	 */
	int (*group)(unsigned runtime_index, unsigned count);
	const char *group_rule;
	/* In words, what limits its devices' company. NULL if nothing does. */
	const char *company_rule;

	/* Asks the driver what these usable devices can do. NULL where discovery has said all there is. */
	void (*learn)(const struct machine *machine, const struct device *devices, struct device_caps *caps,
		      size_t count);
	/* Really tries a feature on a device. May be NULL. */
	struct probe_result (*probe)(const struct machine *machine, const struct device *device,
				     enum probe probe);

	const char *slurm_flag;          /* by which gres.conf has its variable set; or NULL */
	bool known_to_hyperqueue;        /* which then sets the first of its masks */
	const char *resource_name;       /* of its devices, in CDI and Kubernetes */
	const char *partition_resources; /* how the names of its partitions' resources start; or NULL */
	/* Where Kubernetes tells its devices apart, this one's name; none if that is not known. Or NULL. */
	void (*name_resource)(struct text *name, const struct machine *machine, const struct device *device);
	const struct control_node *control_nodes; /* ended by one with no path; or NULL */
	/* Adds the nodes that a device has beside the one in its record. May be NULL. */
	int (*add_further_nodes)(struct names *nodes, const struct machine *machine,
				 const struct device *device);
	/*
	 * Adds the host's files that a container needs: the folder that they were installed in, or without
	 * one those that the loader finds. NULL where an image brings its own.
	 */
	int (*add_driver)(struct mounts *mounts, const struct machine *machine, const char *folder,
			  struct error *error);

	/* Adds the new alarms, and replaces the rest. The machine must keep residents. May be NULL. */
	int (*watch)(const struct machine *machine, struct device_health *health, struct error *error);
	const char *event_name; /* what goes before an alarm's code */

	const struct partitioner *partitioner; /* or NULL */
	const struct runtime *runtime;         /* or NULL */
	const struct query *queries;           /* ended by one with no name; or NULL */
};
