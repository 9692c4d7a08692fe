#include "machine/load.h"

#include "base/affinity.h"
#include "machine/system.h"

#define CGROUPS "/sys/fs/cgroup"
/* The kernel counts in hundredths of a second. */
#define SHORTEST_CPU_WINDOW SECOND

static uint64_t spare_of(uint64_t limit, uint64_t used)
{
	if (limit == UNKNOWN || used == UNKNOWN)
		return UNKNOWN;
	return used < limit - limit / 10 ? limit - limit / 10 - used : 0;
}

/* The page cache counts against a cgroup too, but gives way. */
static uint64_t sum_of(const char *stat, const char *anonymous, const char *shared)
{
	uint64_t sum;

	return __builtin_add_overflow(scan_decimal(scan_field(stat, anonymous)),
				      scan_decimal(scan_field(stat, shared)), &sum)
		       ? UNKNOWN
		       : sum;
}

static uint64_t spare_in(const struct machine *machine, const char *hierarchy, const char *cgroup)
{
	SCOPED_MEMORY char *stat = machine_read(machine, "%s%s/memory.stat", hierarchy, cgroup);

	if (equal(hierarchy, CGROUPS))
		return spare_of(machine_decimal(machine, CGROUPS "%s/memory.max", cgroup),
				sum_of(stat, "anon", "shmem"));
	return spare_of(machine_decimal(machine, "%s%s/memory.limit_in_bytes", hierarchy, cgroup),
			sum_of(stat, "total_rss", "total_shmem"));
}

/* Slurm puts the limit on a job's cgroup, and the processes further down. */
static uint64_t spare_in_cgroups(const struct machine *machine)
{
	SCOPED_MEMORY char *memberships = machine_read(machine, "/proc/self/cgroup");
	const char *version_1 = memberships ? strstr(memberships, ":memory:") : NULL;
	uint64_t spare = UNKNOWN;
	char cgroup[PATH_MAX] = "";

	COPY_LINE(cgroup, version_1 ? version_1 + strlen(":memory:") : scan_field(memberships, "0"));
	for (char *end = cgroup + strlen(cgroup); end; end = strrchr(cgroup, '/')) {
		*end = '\0';
		uint64_t here = spare_in(machine, version_1 ? CGROUPS "/memory" : CGROUPS, cgroup);

		spare = MIN(spare, here);
	}
	return spare;
}

uint64_t load_spare_memory(const struct machine *machine)
{
	struct system_memory host = system_memory(machine);
	uint64_t in_cgroups = spare_in_cgroups(machine);

	return MIN(spare_of(host.total, host.available <= host.total ? host.total - host.available : UNKNOWN),
		   in_cgroups);
}

void load_read_cpus(struct cpu_load *load, const struct machine *machine)
{
	enum {
		IDLE = 3,
		IOWAIT = 4,
		GUEST = 8
	};
	struct cpu_load now = { .read_at = clock_now() };

	if (now.read_at < load->read_at + SHORTEST_CPU_WINDOW)
		return;

	SCOPED_MEMORY char *stat = machine_read(machine, "/proc/stat");
	struct bitset allowed = affinity_of(0);

	for (const char *line = stat; line; line = scan_next_line(line)) {
		const char *fields = after_prefix(line, "cpu");
		uint64_t number;

		if (!scan_digits(&fields, 10, &number) || number >= BITSET_SIZE ||
		    !bitset_has(&allowed, number))
			continue;
		for (int field = 0; field < GUEST && (number = scan_next(&fields)) != UNKNOWN; field++) {
			now.ticks += number;
			now.idle_ticks += field == IDLE || field == IOWAIT ? number : 0;
		}
	}
	now.is_full = load->ticks > 0 && now.ticks > load->ticks &&
		      now.idle_ticks - load->idle_ticks < (now.ticks - load->ticks) / 20;
	*load = now;
}
