/* The options of allot-kubelet, for the program and its man page. */
#pragma once

#include "base/options.h"
#include "kubelet/plugin.h"

#define PLUGIN_SUMMARY "offer this node's GPUs and partitions to Kubernetes, as a device plugin"
#define PLUGIN_EXAMPLE "allot-kubelet --driver-dir /home/kubernetes/bin/nvidia"

struct plugin_settings {
	struct config config;
	const char *file;
	const char *sysroot;
	bool help;
};

extern const struct option_set plugin_options;
