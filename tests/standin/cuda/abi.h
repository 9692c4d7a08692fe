/*
 * The CUDA driver's types and constants, declared apart from allot's so that a mistake cannot
 * cancel out. tests/discovery/test_declarations.py holds them to cuda.h.
 */
#ifndef STANDIN_CUDA_ABI_H
#define STANDIN_CUDA_ABI_H

enum drv_result {
	DRV_SUCCESS = 0,
	DRV_ERROR_INVALID_VALUE = 1,
	DRV_ERROR_OUT_OF_MEMORY = 2,
	DRV_ERROR_NOT_INITIALIZED = 3,
	DRV_ERROR_NO_DEVICE = 100,
	DRV_ERROR_INVALID_DEVICE = 101,
	DRV_ERROR_INVALID_CONTEXT = 201,
	DRV_ERROR_NOT_FOUND = 500,
	DRV_ERROR_NOT_SUPPORTED = 801,
	DRV_ERROR_SYSTEM_NOT_READY = 802,
	DRV_ERROR_UNKNOWN = 999,
};

enum drv_attribute {
	DRV_ATTRIBUTE_INTEGRATED = 18,
	DRV_ATTRIBUTE_COMPUTE_MODE = 20,
	DRV_ATTRIBUTE_PCI_BUS_ID = 33,
	DRV_ATTRIBUTE_PCI_DEVICE_ID = 34,
	DRV_ATTRIBUTE_PCI_DOMAIN_ID = 50,
	DRV_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
	DRV_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
	DRV_ATTRIBUTE_MANAGED_MEMORY = 83,
	DRV_ATTRIBUTE_COOPERATIVE_LAUNCH = 95,
	DRV_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED = 102,
	DRV_ATTRIBUTE_MEMORY_POOLS_SUPPORTED = 115,
	DRV_ATTRIBUTE_CLUSTER_LAUNCH = 120,
	DRV_ATTRIBUTE_TENSOR_MAP_ACCESS_SUPPORTED = 127,
	DRV_ATTRIBUTE_MPS_ENABLED = 133,
};

struct drv_uuid {
	unsigned char bytes[16];
};

enum {
	DRV_GRAPH_NODE_TYPE_CONDITIONAL = 13,
	DRV_GRAPH_COND_TYPE_IF = 0,
	DRV_GRAPH_COND_TYPE_WHILE = 1,
	DRV_GRAPH_COND_ASSIGN_DEFAULT = 1,
	DRV_LAUNCH_ATTRIBUTE_COOPERATIVE = 2,
};

struct drv_kernel_node_params {
	const void *func;
	unsigned grid_dim_x, grid_dim_y, grid_dim_z, block_dim_x, block_dim_y, block_dim_z, shared_mem_bytes;
	void **kernel_params, **extra;
};

struct drv_conditional_node_params {
	unsigned long long handle;
	unsigned type, size;
	void **bodies;
	const void *ctx;
};

struct drv_graph_node_params {
	int type, reserved0[3];
	union {
		struct drv_conditional_node_params conditional;
		long long reserved1[29];
	};
	long long reserved2;
};

#endif
