/* Which pods hold which devices, according to the kubelet's pod resources API. */
#pragma once

#include "kubelet.pb-c.h"
#include "kubelet/device_scan.h"

#define POD_RESOURCES_FOLDER "pod-resources"
/* Separates a device's id from the number of a share of it. */
#define SHARE_MARK "::"

/* The length of the device's own id within an id that the kubelet uses, which may have a share number. */
static inline size_t id_length(const char *id)
{
	const char *mark = strstr(id, SHARE_MARK);

	return mark ? (size_t)(mark - id) : strlen(id);
}

/* Whether an id from the kubelet is one under which this device is offered now. */
bool plugin_device_has_id(const struct plugin_device *plugin_device, const char *id);

/* Asks the kubelet, which may block. The caller frees the list. NULL if there is no answer. */
ListPodResourcesResponse *pod_resources_list(const char *kubelet_folder, struct error *error);
/*
 * The kubelet tracks allocations by resource name and id. If either has changed since a pod was given a
 * device, or the card has been repartitioned, the kubelet would hand out the same hardware again. Returns a
 * pod that may hold this device in that way, or NULL.
 */
const PodResources *pod_resources_find_conflict(const ListPodResourcesResponse *pods,
						const struct device_scan *scan,
						const struct plugin_device *plugin_device);
