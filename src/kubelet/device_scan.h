/* One scan of the machine: the devices that could be offered, and what a container needs to use them. */
#pragma once

#include "kubelet/config.h"
#include "kubelet/quarantine.h"
#include "kubelet/status_log.h"
#include "vendor/vendors.h"

#define RESOURCE_NAME_SIZE 64

/* A device as it is offered to the kubelet. */
struct plugin_device {
	struct device device; /* a copy, without its processes. Its index is -1 once it is unusable */
	struct names nodes;
	char own_resource[RESOURCE_NAME_SIZE]; /* its resource name on a node with several kinds of device */
	unsigned shares;

	/* Set by device_state_update. */
	const char *resource;
	struct quarantine quarantine;
	bool is_healthy;
};

/* The files that a container needs for any of a vendor's devices. */
struct vendor_files {
	struct names control_nodes;
	struct mounts driver;
	struct error error; /* what is missing; its code is 0 if nothing is */
};

struct device_scan {
	struct inventory inventory;
	struct plugin_device *devices;
	size_t count;
	struct vendor_files vendor_files[VENDOR_COUNT];
};

#define FOR_EACH_PLUGIN_DEVICE(each, scan)                                                                   \
	for (struct plugin_device *each = (scan)->devices;                                                   \
	     (each) && (each) < (scan)->devices + (scan)->count; (each)++)

/* Scans the machine, which may block on a driver. Logs each device that is left out. NULL on failure. */
struct device_scan *device_scan_run(const struct machine *machine, const struct config *config,
				    struct status_log *log);
struct plugin_device *device_scan_find(const struct device_scan *scan, const char *id, size_t length);
void device_scan_free(struct device_scan *scan);
