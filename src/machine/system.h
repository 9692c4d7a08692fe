/* The host around the devices: its CPUs, NUMA nodes and memory. */
#pragma once

#include "base/bitset.h"
#include "machine/machine.h"

/* Empty where the machine does not say. */
struct bitset system_online_cpus(const struct machine *machine);
struct bitset system_core_of(const struct machine *machine, int cpu);
struct bitset system_socket_of(const struct machine *machine, int cpu);
struct bitset system_node_cpus(const struct machine *machine, int node);
/* Reads the first CPU's files of every core and socket, which is all that a snapshot needs of them. */
void system_visit_cores(const struct machine *machine);
/* The one NUMA node that has all of these CPUs, or -1. */
int system_node_of(const struct machine *machine, const struct bitset *cpus);
/* The number of the n-th online NUMA node, which need not be n. */
int system_nth_node(const struct machine *machine, unsigned n);

struct system_memory {
	uint64_t total;
	uint64_t available; /* what the kernel would give, page cache included */
};

struct system_memory system_memory(const struct machine *machine);
struct system_memory system_node_memory(const struct machine *machine, int node);
