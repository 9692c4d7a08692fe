/* The devices over time: which are on offer, under what names, and how they are. */
#pragma once

#include "kubelet/monitor.h"

struct device_state {
	const struct config *config;
	struct device_scan
		*scan; /* the latest, with the wares that have failed or vanished since earlier ones */
	ListPodResourcesResponse *pods;
	struct names resources;
	struct status_log log;
};

/* Takes what it wants out of the news, and remarks on what has changed. */
void device_state_update(struct device_state *state, struct monitor_update *update, nanos now);
void device_state_free(struct device_state *state);
