/* An inventory in the making, and the tools that vendor records fill it with. */
#pragma once

#include "device/inventory.h"

/* One vendor's part of a discovery. */
struct discovery {
	const struct machine *machine;
	const struct vendor *vendor;
	unsigned extras;
	struct device *devices;
	size_t count;
	struct inventory *inventory; /* for its findings; it has no devices yet */
	struct text notes;           /* whatever the vendor's find() keeps for its link() */
	bool overflowed;             /* too many devices, or too little memory */
};

/* A usable device of which nothing is known yet, or NULL. Earlier pointers to devices are void afterwards. */
struct device *discovery_add(struct discovery *discovery);
struct device *discovery_find_card(const struct discovery *discovery, const struct pci_address *address);
bool discovery_has_usable(const struct discovery *discovery);
/* The same text twice is one finding. */
PRINTF_LIKE(4)
void discovery_note(struct discovery *discovery, enum finding_kind kind, const char *remedy,
		    const char *format, ...);

/* Gives the device the id "VENDOR-ADDRESS", and then the suffix. */
PRINTF_LIKE(2) void device_name_by_address(struct device *device, const char *suffix, ...);
/* The first reason given for a device stands. */
PRINTF_LIKE(3) void device_hide(struct device *device, enum reason reason, const char *format, ...);
/* The same for a device that ought to work. */
PRINTF_LIKE(4)
void device_fail(struct device *device, enum reason reason, const char *remedy, const char *format, ...);
void device_fail_hung(struct device *device, const struct machine *machine, const char *remedy);
/* For a card on the bus that its own driver, `wanted`, does not run. */
void device_fail_unbound(struct device *device, const struct pci_card *card, const char *wanted,
			 const char *remedy);
/* Hides the device if `refusal`, an errno from machine_access for that node, is not 0. */
void device_hide_if_refused(struct device *device, const char *node, int refusal);
/* A second report of one pid is merged into the first. Returns the entry, or NULL. */
struct device_process *device_add_process(struct device *device, pid_t pid, uint64_t memory);

/* For a device that has no memory but the host's. */
void device_use_host_memory(struct device *device, const struct machine *machine);

/* Devices in a runtime's order. Each of the runtime's filters turns one lineup into the next. */
struct device_list {
	struct device *devices[MAX_DEVICES];
	size_t count;
};

/* The devices that nothing has hidden so far, in the survey's order. */
void device_list_usable(struct device_list *list, const struct discovery *discovery);
bool device_list_has(const struct device_list *list, const struct device *device);

/* What a visibility variable made of a lineup. */
struct selection {
	struct device_list chosen;
	char warning[192]; /* how the value was not read as it looks; empty if it was */
};

/* Keeps the first oddity, and returns false: most of them end the list. */
PRINTF_LIKE(2) bool selection_note(struct selection *selection, const char *format, ...);
/* Narrows the lineup to the selection. The rest are hidden in the variable's name. */
void discovery_mask(struct discovery *discovery, struct device_list *list, const struct selection *selection,
		    const char *variable, const char *value);
/* Makes the lineup the order in which these devices are listed. */
void device_list_number(const struct device_list *list);
