#include "machine/system.h"

#include <stdio.h>

#define CPUS "/sys/devices/system/cpu"
#define NODES "/sys/devices/system/node"

struct bitset system_online_cpus(const struct machine *machine)
{
	SCOPED_MEMORY char *list = machine_read(machine, CPUS "/online");

	return bitset_from_list(list);
}

static struct bitset siblings(const struct machine *machine, int cpu, const char *kind)
{
	SCOPED_MEMORY char *list = machine_read(machine, CPUS "/cpu%d/topology/%s_siblings_list", cpu, kind);

	return bitset_from_list(list);
}

struct bitset system_core_of(const struct machine *machine, int cpu)
{
	return siblings(machine, cpu, "thread");
}

struct bitset system_socket_of(const struct machine *machine, int cpu)
{
	return siblings(machine, cpu, "core");
}

static void visit(const struct machine *machine, struct bitset (*group_of)(const struct machine *, int))
{
	struct bitset left = system_online_cpus(machine);

	FOR_EACH_BIT (cpu, &left) {
		struct bitset group = group_of(machine, cpu);

		if (bitset_is_empty(&group))
			return;
		bitset_subtract(&left, &group);
	}
}

void system_visit_cores(const struct machine *machine)
{
	visit(machine, system_core_of);
	visit(machine, system_socket_of);
}

struct bitset system_node_cpus(const struct machine *machine, int node)
{
	SCOPED_MEMORY char *list = machine_read(machine, NODES "/node%d/cpulist", node);

	return bitset_from_list(list);
}

int system_node_of(const struct machine *machine, const struct bitset *cpus)
{
	SCOPED_NAMES entries = machine_list(machine, NODES);

	for (size_t i = 0; i < entries.count && !bitset_is_empty(cpus); i++) {
		uint64_t node = scan_decimal(after_prefix(entries.items[i], "node"));

		if (node >= BITSET_SIZE)
			continue;

		struct bitset node_cpus = system_node_cpus(machine, (int)node);
		struct bitset elsewhere = *cpus;

		bitset_subtract(&elsewhere, &node_cpus);
		if (bitset_is_empty(&elsewhere))
			return (int)node;
	}
	return -1;
}

int system_nth_node(const struct machine *machine, unsigned n)
{
	SCOPED_MEMORY char *list = machine_read(machine, NODES "/online");
	struct bitset online = bitset_from_list(list);
	unsigned position = 0;

	FOR_EACH_BIT (node, &online)
		if (position++ == n)
			return node;
	return (int)n;
}

/* No machine has this much, and sums of smaller figures cannot overflow. */
#define MOST_KIBIBYTES (UINT64_C(1) << 48)

static uint64_t meminfo_bytes(const char *meminfo, const char *key)
{
	uint64_t kibibytes = scan_decimal(scan_field(meminfo, key));

	return kibibytes < MOST_KIBIBYTES ? kibibytes * KIB : UNKNOWN;
}

struct system_memory system_memory(const struct machine *machine)
{
	SCOPED_MEMORY char *meminfo = machine_read(machine, "/proc/meminfo");
	struct system_memory memory = { meminfo_bytes(meminfo, "MemTotal"),
					meminfo_bytes(meminfo, "MemAvailable") };
	uint64_t huge_pages = scan_decimal(scan_field(meminfo, "HugePages_Free"));
	uint64_t pool;

	/*
	 * MemAvailable leaves out the pool of huge pages. That pool may be meant for the GPU, or be small and
	 * unrelated, so the larger of the two figures is used.
	 */
	if (!__builtin_mul_overflow(huge_pages, meminfo_bytes(meminfo, "Hugepagesize"), &pool) &&
	    pool <= memory.total)
		memory.available = MAX(memory.available, pool);
	return memory;
}

static uint64_t node_bytes(const char *meminfo, int node, const char *name)
{
	char key[48];

	snprintf(key, sizeof key, "Node %d %s", node, name);
	return meminfo_bytes(meminfo, key);
}

struct system_memory system_node_memory(const struct machine *machine, int node)
{
	/* A node has no MemAvailable. These are what the kernel adds to MemFree to estimate it. */
	static const char *const reclaimable[] = { "Active(file)", "Inactive(file)", "SReclaimable" };
	SCOPED_MEMORY char *meminfo = machine_read(machine, NODES "/node%d/meminfo", node);
	struct system_memory memory = { node_bytes(meminfo, node, "MemTotal"),
					node_bytes(meminfo, node, "MemFree") };

	for (size_t i = 0; i < ARRAY_SIZE(reclaimable) && memory.available != UNKNOWN; i++) {
		uint64_t bytes = node_bytes(meminfo, node, reclaimable[i]);

		memory.available += bytes == UNKNOWN ? 0 : bytes;
	}
	return memory;
}
