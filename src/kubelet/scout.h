/* The thread that does whatever may wait, so that a hung driver never keeps the kubelet from an answer. */
#pragma once

#include "kubelet/tenants.h"

/* What one round found. It is the receiver's to free. */
struct news {
	struct census *census;             /* NULL if none was due */
	ListPodResourcesResponse *tenants; /* likewise */
	struct device_health health[VENDOR_COUNT];
	struct error silence[VENDOR_COUNT]; /* why a driver gave no vitals; the code is 0 if it did */
};

/* Returns a descriptor that is readable when there is news. Both arguments must last as long as the process.
 */
int scout_start(const struct machine *machine, const struct config *config, struct error *error);
struct news *scout_receive(int fd);
void news_free(struct news *news);
