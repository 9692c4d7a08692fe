/*
 * The plugin's current view of the devices: which are offered, under which resource names, and whether each
 * is healthy.
 */
#pragma once

#include "kubelet/monitor.h"

struct device_state {
	const struct config *config;
	struct device_scan
		*scan; /* the latest scan, plus the devices that have failed or vanished since earlier ones */
	ListPodResourcesResponse *pods;
	struct names resources;
	struct status_log log;
};

/* Applies an update, taking ownership of its scan and pod list, and logs what has changed. */
void device_state_update(struct device_state *state, struct monitor_update *update, nanos now);
void device_state_free(struct device_state *state);
