/* What a device and its driver say they can do. It takes loading the driver, so it is no part of an
 * inventory. */
#pragma once

#include "device/inventory.h"

enum answer {
	ANSWER_UNKNOWN,
	ANSWER_NO,
	ANSWER_YES,
};

/* Up to three numbers. None where it is unknown. */
struct version {
	unsigned parts[3];
	size_t count;
};

/* Reads "12.6" or "555.42.02", and moves the cursor past it. */
struct version version_scan(const char **cursor);
/* Compares only as many parts as `wanted` has, so that 550.54 equals 550. */
int version_compare(struct version here, struct version wanted);

/* What a driver says outright. */
enum attribute {
	ATTRIBUTE_NONE,
	ATTRIBUTE_COOPERATIVE,
	ATTRIBUTE_VMM,
	ATTRIBUTE_POOLS,
	ATTRIBUTE_MANAGED,
	ATTRIBUTE_CLUSTERS,
	ATTRIBUTE_TENSOR_MAPS,
	ATTRIBUTE_MPS, /* a job's contexts would be shared through MPS */
	ATTRIBUTE_MIG,
	ATTRIBUTE_COUNT,
};

struct device_caps {
	bool speaks_cuda;
	char trouble[256];   /* why its driver could not be asked; empty if it was */
	bool driver_hung;    /* so that another question would only cost another deadline */
	struct version cuda; /* of the libcuda that a job would load */
	struct version compute_capability;
	char driver[32];
	const char *upgrade;        /* how this machine gets a newer libcuda; a literal */
	bool own_numbering;         /* its driver's versions are not the usual branches */
	char library[PATH_MAX / 8]; /* tells that libcuda from any other */
	enum answer attributes[ATTRIBUTE_COUNT];
};

/* One entry for each usable device, for the caller to free. NULL if memory ran out. */
struct device_caps *device_caps_learn(const struct machine *machine, const struct inventory *inventory);

/* Features that can really be tried. */
enum probe {
	PROBE_NONE,
	PROBE_GRAPH,
	PROBE_CONDITIONAL,
	PROBE_CONDITIONAL_ELSE,
	PROBE_CONDITIONAL_COOPERATIVE,
	PROBE_COOPERATIVE,
	PROBE_COUNT,
};

enum probe_outcome {
	PROBE_NOT_RUN, /* it never got as far as the feature */
	PROBE_WORKED,
	PROBE_REFUSED, /* by the driver, or it computed the wrong result */
	PROBE_BROKE,   /* it hung, crashed or met a fault, which says nothing for certain */
};

struct probe_result {
	enum probe_outcome outcome;
	char detail[192];
	bool hung;
};
