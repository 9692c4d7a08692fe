/* The thread that makes all blocking calls, so that a hung driver never delays a reply to the kubelet. */
#pragma once

#include "kubelet/pod_resources.h"

/* What one round of polling found. The receiver frees it. */
struct monitor_update {
	struct device_scan *scan;       /* NULL if none was due */
	ListPodResourcesResponse *pods; /* likewise */
	struct device_health health[VENDOR_COUNT];
	/* Why a driver did not report its health; the code is 0 if it did. */
	struct error health_errors[VENDOR_COUNT];
};

/*
 * Starts the thread, and returns a descriptor that is readable when an update is ready. Both arguments must
 * last as long as the process.
 */
int monitor_start(const struct machine *machine, const struct config *config, struct error *error);
struct monitor_update *monitor_receive(int fd);
void monitor_update_free(struct monitor_update *update);
