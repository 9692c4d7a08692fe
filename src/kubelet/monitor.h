/* The thread that does whatever may wait, so that a hung driver never keeps the kubelet from an answer. */
#pragma once

#include "kubelet/pod_resources.h"

/* What one round found. It is the receiver's to free. */
struct monitor_update {
	struct device_scan *scan;       /* NULL if none was due */
	ListPodResourcesResponse *pods; /* likewise */
	struct device_health health[VENDOR_COUNT];
	struct error health_errors[VENDOR_COUNT]; /* why a driver gave no vitals; the code is 0 if it did */
};

/* Returns a descriptor that is readable when there is news. Both arguments must last as long as the process.
 */
int monitor_start(const struct machine *machine, const struct config *config, struct error *error);
struct monitor_update *monitor_receive(int fd);
void monitor_update_free(struct monitor_update *update);
