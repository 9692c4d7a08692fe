#include "cli/options.h"

#include <ctype.h>
#include <stdio.h>

#include "base/quantity.h"
#include "base/spelling.h"
#include "job/job.h"
#include "policy/readers.h"
#include "show/devices.h"

#define ANY_COMMAND                                                                                          \
	(IN_LS | IN_RUN | IN_MAP | IN_PS | IN_CANCEL | IN_TOPO | IN_REPORT | IN_CHECKUP | IN_CAN | IN_PICK | \
	 IN_MIG | IN_EXPORT | IN_BIND | IN_PRELUDE)
#define ON_A_MACHINE (ANY_COMMAND & ~IN_REPORT)
#define A_LAUNCH (IN_RUN | IN_MAP)
#define A_REQUEST (A_LAUNCH | IN_LIST)

struct settings settings_default(void)
{
	return (struct settings){ .request = REQUEST_ONE_DEVICE,
				  .wait = FOREVER,
				  .timeout = FOREVER,
				  .grace = DEFAULT_GRACE,
				  .linger = 30 * SECOND,
				  .quarantine = 5 * MINUTE };
}

static int read_flag(void *field, const char *value, struct error *error)
{
	(void)value, (void)error;
	*(bool *)field = true;
	return 0;
}

static int read_columns(void *field, const char *value, struct error *error)
{
	return devices_check_columns(value, error) < 0 ? -1 : read_text(field, value, error);
}

static int read_count(void *field, const char *value, struct error *error)
{
	uint64_t count;

	if (!scan_whole(value, &count) || count > 10000)
		return fail(error, ERROR_INPUT, "give a whole number up to 10000", "'%s' is not a count",
			    value);
	*(unsigned *)field = count;
	return 0;
}

static int read_ranks(void *field, const char *value, struct error *error)
{
	if (read_count(field, value, error) < 0)
		return -1;
	return *(unsigned *)field > 0
		       ? 0
		       : fail(error, ERROR_INPUT, "give 1 or more", "0 ranks have nothing to be dealt");
}

static int read_time(void *field, const char *value, struct error *error)
{
	return parse_duration(value, field, error);
}

static int read_limit(void *field, const char *value, struct error *error)
{
	if (parse_duration(value, field, error) < 0)
		return -1;
	/* As with timeout(1) and Slurm, a limit of 0 is none. */
	*(nanos *)field = *(nanos *)field ?: FOREVER;
	return 0;
}

static int read_bind(void *field, const char *value, struct error *error)
{
	int choice = read_choice(value, "value", (const char *[]){ "near", "none", NULL }, error);

	*(enum bind *)field = choice == 0 ? BIND_NEAR : BIND_NONE;
	return MIN(choice, 0);
}

#define FIELD(name) offsetof(struct settings, name)

static const struct option {
	char letter;
	const char *name;
	const char *value; /* its placeholder; NULL for a flag */
	unsigned places;
	int (*read)(void *field, const char *value, struct error *error);
	size_t field;
	const char *help;
} options[] = {
	/* clang-format off */
	{ 'g', "--gpus", "N", A_REQUEST, read_gpus, FIELD(request),
	  "N whole devices (default 1), a share of one (0.25), all, or 0" },
	{ 'm', "--gpu-mem", "SIZE", A_REQUEST, read_booking, FIELD(request.memory),
	  "book this much on each device, and share the rest" },
	{ 0, "--min-gpu-mem", "SIZE", A_REQUEST, read_size, FIELD(request.min_memory),
	  "only devices with at least this much in all" },
	{ 0, "--model", "TEXT", A_REQUEST | IN_BIND, read_text, FIELD(request.model),
	  "only devices with this in their name" },
	{ 0, "--vendor", "NAME", A_REQUEST | IN_BIND | IN_EXPORT | IN_KUBELET, read_vendor, FIELD(request.vendor),
	  "only this vendor's devices" },
	{ 0, "--device", "LIST", A_REQUEST | IN_BIND | IN_CAN | IN_PICK, read_text, FIELD(request.devices),
	  "only these: ids, or indices as 'allot ls' shows them" },
	{ 0, "--need", "FEATURE", A_REQUEST, read_needs, FIELD(request.needs),
	  "only devices that are known to have it; see 'allot can'" },
	{ 0, "--ignore-busy", NULL, A_REQUEST, read_flag, FIELD(request.ignore_busy),
	  "take a device although an outside process uses it" },
	{ 0, "--wait", "TIME", A_REQUEST, read_time, FIELD(wait),
	  "give up waiting after this long, with status 75; 0 does not wait" },
	{ 0, "--timeout", "TIME", A_REQUEST, read_limit, FIELD(timeout),
	  "end the job after this long, with status 124" },
	{ 0, "--grace", "TIME", A_REQUEST, read_time, FIELD(grace),
	  "between TERM and KILL, when allot ends a job (default 10s)" },
	{ 0, "--bind", "near|none", A_REQUEST | IN_BIND, read_bind, FIELD(bind),
	  "keep to the CPUs near the devices (default, except for run)" },
	{ 0, "--ids", "auto|index|uuid", A_REQUEST | IN_BIND, read_ids, FIELD(ids),
	  "how the job's variable names its devices" },

	{ 'j', "--jobs", "N", IN_MAP, read_count, FIELD(jobs),
	  "run at most N tasks at once" },
	{ 0, "--each", NULL, IN_MAP, read_flag, FIELD(each),
	  "run one copy of the command on each device" },
	{ 0, "--slurm", NULL, IN_MAP, read_flag, FIELD(slurm),
	  "use every node of this Slurm allocation" },
	{ 0, "--setup", "COMMANDS", IN_MAP, read_text, FIELD(setup),
	  "run these before each task, in its shell" },
	{ 0, "--retries", "N", IN_MAP | IN_LIST, read_count, FIELD(retries),
	  "try a failed task N more times, on another device if possible" },
	{ 0, "--halt", NULL, IN_MAP, read_flag, FIELD(halt),
	  "start nothing new once a task has failed" },
	{ 0, "--linger", "TIME", IN_MAP, read_time, FIELD(linger),
	  "end a task's leftovers once off the GPU this long (default 30s)" },
	{ 0, "--log", "DIR", IN_MAP, read_text, FIELD(log),
	  "keep logs here (default: a new folder under allot-logs/)" },
	{ 0, "--no-log", NULL, IN_MAP, read_flag, FIELD(no_log),
	  "pass output through, and keep nothing" },
	{ 0, "--resume", NULL, IN_MAP, read_flag, FIELD(resume),
	  "run only what has not succeeded" },
	{ 0, "--dry-run", NULL, IN_MAP, read_flag, FIELD(dry_run),
	  "check and print the tasks, and run nothing" },

	{ 0, "--keep-visible", NULL, IN_BIND, read_flag, FIELD(keep_visible),
	  "put the rank's device first, instead of hiding the others" },
	{ 0, "--ranks", "N", IN_BIND, read_ranks, FIELD(ranks),
	  "how many this node has, in place of the launcher's word" },
	{ 0, "--dry-run", NULL, IN_BIND, read_flag, FIELD(dry_run),
	  "print what this rank would get; with --ranks, each rank" },

	{ 'a', "--all", NULL, IN_LS, read_flag, FIELD(all),
	  "add the hidden devices, each with its reason" },
	{ 'o', "--output", "COLUMNS", IN_LS, read_columns, FIELD(columns),
	  "these columns, by commas" },
	{ 0, "--no-header", NULL, IN_LS, read_flag, FIELD(no_header),
	  "leave out the headings" },
	{ 0, "--count", NULL, IN_LS, read_flag, FIELD(count),
	  "print only how many" },
	{ 0, "--watch", NULL, IN_LS | IN_PS, read_flag, FIELD(watch),
	  "keep the picture live, until Ctrl-C" },
	{ 0, "--json", NULL, IN_LS | IN_PS | IN_TOPO | IN_REPORT | IN_CAN, read_flag, FIELD(json),
	  "print JSON" },
	{ 0, "--probe", NULL, IN_CAN | IN_PICK, read_flag, FIELD(probe),
	  "really try the graph and cooperative features" },
	{ 0, "--svg", NULL, IN_REPORT, read_flag, FIELD(svg),
	  "print the timeline as a picture" },

	{ 0, "--device", "LIST", IN_MIG, read_text, FIELD(request.devices),
	  "these whole cards, as 'allot mig show' numbers them, or all" },
	{ 'f', "--file", "FILE", IN_MIG, read_text, FIELD(file),
	  "apply mig-parted's YAML or GKE's gpu_config.json; - for stdin" },
	{ 'c', "--config", "NAME", IN_MIG, read_text, FIELD(config),
	  "which of the file's configurations" },
	{ 0, "--dry-run", NULL, IN_MIG, read_flag, FIELD(dry_run),
	  "print the steps, and take none" },
	{ 0, "--skip-failed", NULL, IN_MIG, read_flag, FIELD(skip_failed),
	  "leave out cards that do not answer, if any other does" },
	{ 0, "--yaml", NULL, IN_MIG, read_flag, FIELD(yaml),
	  "show the layouts as a file for -f or mig-parted" },

	{ 'f', "--file", "FILE", IN_KUBELET, read_text, FIELD(file),
	  "GKE's gpu_config.json (default: the one in /etc/nvidia, if any)" },
	{ 0, "--driver-dir", "DIR", IN_KUBELET, read_text, FIELD(driver_dir),
	  "mount this host folder at /usr/local/nvidia, as GKE does" },
	{ 0, "--kubelet-dir", "DIR", IN_KUBELET, read_text, FIELD(kubelet_dir),
	  "where device-plugins is (default /var/lib/kubelet)" },
	{ 0, "--quarantine", "TIME", IN_KUBELET, read_time, FIELD(quarantine),
	  "keep a device off offer this long after a critical Xid (default 5m)" },

	{ 0, "--machine", "NAME|FILE", ON_A_MACHINE, read_text, FIELD(machine),
	  "simulate a100x4, a100x4-slurm, mi250x, a30, spark or a snapshot" },
	{ 0, "--sysroot", "DIR", ON_A_MACHINE | IN_KUBELET, read_text, FIELD(sysroot),
	  "read /sys, /proc and /dev below DIR" },
	{ 'h', "--help", NULL, ANY_COMMAND | IN_KUBELET, read_flag, FIELD(help),
	  "print this help" },
	/* clang-format on */
};

#define FOR_EACH_OPTION(each)                                                                                \
	for (const struct option *each = options; (each) < options + ARRAY_SIZE(options); (each)++)

static int refuse_unknown(const char *name, enum place place, struct error *error)
{
	struct spelling spelling = { .word = name };
	bool exists_elsewhere = false;

	if (equal(name, "--mem") && (place & A_REQUEST))
		return fail(error, ERROR_INPUT, "for GPU memory, write --gpu-mem or -m",
			    "unknown option '--mem', which is host memory to Slurm");
	FOR_EACH_OPTION(option)
	{
		exists_elsewhere |= equal(option->name, name) ||
				    (name[1] == option->letter && !isalpha((unsigned char)name[2]));
		if (option->places & place)
			spelling_offer(&spelling, option->name);
	}
	if (exists_elsewhere)
		return fail(error, ERROR_INPUT, NULL, "option '%s' does not apply %s", name,
			    place == IN_LIST      ? "to an #allot line; give it on the command line"
			    : place == IN_PRELUDE ? "before the command's name; put it after"
						  : "to this command; see its --help");
	return spelling_fail(&spelling, "option", error);
}

/* Reads the option at *cursor, and moves on to its last word. */
static int read_option(struct settings *settings, char ***cursor, enum place place, struct error *error)
{
	const char *word = **cursor;
	bool is_long = word[1] == '-';
	size_t length = strcspn(word, "=");
	char name[96];

	snprintf(name, sizeof name, "%.*s", (int)length, word);
	FOR_EACH_OPTION(option)
	{
		bool by_letter = !is_long && word[1] == option->letter && (option->value || !word[2]);

		if (!(option->places & place) || !(by_letter || equal(name, option->name)))
			continue;

		const char *value = word + (by_letter ? 2 : length);

		if (*value && !option->value)
			return fail(error, ERROR_INPUT, NULL, "%s takes no value", option->name);
		if (*value)
			value += *value == '=';
		else if (option->value && (!(value = *++*cursor) || equal(value, "--")))
			return fail(error, ERROR_INPUT, NULL, "%s needs a value: %s %s", word, word,
				    option->value);
		if (option->read((char *)settings + option->field, value, error) < 0)
			return fail_within(error, "%s", option->name);
		return 0;
	}
	return refuse_unknown(name, place, error);
}

int options_parse(struct settings *settings, char **words, enum place place, struct error *error)
{
	for (; *words && (*words)[0] == '-' && (*words)[1] && !settings->after_dashes; words++) {
		if (equal(*words, "--"))
			settings->after_dashes = true;
		else if (read_option(settings, &words, place, error) < 0)
			return -1;
	}
	settings->operands = words;
	if (settings->machine && settings->sysroot)
		return fail(error, ERROR_INPUT, "give one of them",
			    "--machine and --sysroot both name a machine");
	if (settings->request.memory && settings->request.share < WHOLE && place != IN_LIST)
		return fail(error, ERROR_INPUT, "give one of them",
			    "-m and a fraction for -g both name a share");
	return 0;
}

void options_describe(struct text *out, enum place place)
{
	FOR_EACH_OPTION(option)
	{
		char usage[64];

		if (!(option->places & place))
			continue;
		snprintf(usage, sizeof usage, "%s %s", option->name, option->value ?: "");
		if (option->letter)
			text_printf(out, "  -%c, %-22s%s\n", option->letter, usage, option->help);
		else
			text_printf(out, "      %-22s%s\n", usage, option->help);
	}
}
