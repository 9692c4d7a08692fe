/* The device plugin API, v1beta1, for one resource. Its answers are pure functions of the device state. */
#pragma once

#include "kubelet/device_state.h"
#include "kubelet/rpc/server.h"

#define API_VERSION "v1beta1"

/* The data that is passed to each method. */
struct resource {
	const struct device_state *state;
	char name[RESOURCE_NAME_SIZE];
};

extern const struct rpc_method service_methods[];

DevicePluginOptions service_options(void);
