/* The little that a sweep asks of Slurm: which nodes the job has, and a process on each. */
#pragma once

#include "base/error.h"
#include "base/names.h"

#include <limits.h>

/* A node of the job. */
struct grant {
	char node[HOST_NAME_MAX + 1];
	uint64_t gpus;          /* 0 where Slurm does not manage them */
	bool needs_gpus_option; /* its step must ask with --gpus, and not with --gres */
};

struct allocation {
	struct grant *grants;
	size_t count;
};

static inline void allocation_free(struct allocation *allocation)
{
	free(allocation->grants);
}

/* How many nodes of this job a sweep would leave idle without --slurm. */
size_t slurm_idle_nodes(void);
/* Refuses outside an allocation. */
int slurm_read_allocation(struct allocation *allocation, struct error *error);

struct step {
	const struct grant *grant;
	char *const *command;
	int wire;   /* its stdin and stdout */
	int errors; /* its stderr, or -1 to inherit it */
};

/* Starts srun for a step that has all that the job has on one node. Returns its pid, or -1. */
pid_t slurm_start_step(const struct step *step, struct error *error);
/* Adds the nodes on which Slurm has started such a step of this job. False if Slurm does not say. */
bool slurm_list_steps(struct names *nodes);
