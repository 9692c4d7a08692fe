/* The plugin's configuration, from its options and from GKE's gpu_config.json. */
#pragma once

#include "base/bitset.h"
#include "base/clock.h"
#include "base/error.h"

#define GPU_CONFIG "/etc/nvidia/gpu_config.json"

struct config {
	const char *kubelet_folder;
	const char *driver_folder; /* or NULL */
	const char *vendor;        /* the only one to offer, or NULL */
	nanos quarantine;

	char partition_size[32];     /* empty to accept any size */
	unsigned shares;             /* of each device; 1 without time-sharing */
	struct bitset critical_xids; /* empty to follow the vendor's advice */
};

/* Fills in what the file and XID_CONFIG give. With no path it reads GPU_CONFIG, if that exists. */
int config_read(struct config *config, const char *path, struct error *error);
