/* Which pods have which devices, as the kubelet tells. */
#pragma once

#include "kubelet.pb-c.h"
#include "kubelet/device_scan.h"

#define POD_RESOURCES_FOLDER "pod-resources"
/* Between a device's id and the number of a share of it. */
#define SHARE_MARK "::"

/* The length of the device's id in one that the kubelet knows. */
static inline size_t id_length(const char *id)
{
	const char *mark = strstr(id, SHARE_MARK);

	return mark ? (size_t)(mark - id) : strlen(id);
}

/* Whether the kubelet's id is one of those that the ware has now. */
bool plugin_device_has_id(const struct plugin_device *plugin_device, const char *id);

/* It may wait for the kubelet. For the caller to free; NULL if there is no answer. */
ListPodResourcesResponse *pod_resources_list(const char *kubelet_folder, struct error *error);
/*
 * The kubelet keeps its books by resource and id. If either has changed since a pod was given the device, it
 * would give it out again; and so it would what a new layout has made of it. Returns that pod, or NULL.
 */
const PodResources *pod_resources_find_conflict(const ListPodResourcesResponse *pods,
						const struct device_scan *scan,
						const struct plugin_device *plugin_device);
