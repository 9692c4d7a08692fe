/* allot-kubelet */
#include "cli/commands.h"
#include "cli/options.h"
#include "kubelet/plugin.h"
#include "machine/helper.h"
#include "vendor/vendors.h"

static int print_help(void)
{
	SCOPED_TEXT out = { 0 };

	text_add(&out,
		 "allot-kubelet offers this node's GPUs and partitions to Kubernetes, as a device plugin.\n\n"
		 "Usage: allot-kubelet [OPTION]...\n\nOptions:\n");
	options_describe(&out, IN_KUBELET);
	return print_result(&out);
}

static int print_version(void)
{
	SCOPED_TEXT out = { 0 };

	text_add(&out, "allot-kubelet " ALLOT_VERSION "\n");
	return print_result(&out);
}

static int configure(struct config *config, const struct settings *settings, struct error *error)
{
	*config = (struct config){ .kubelet_folder = settings->kubelet_dir ?: "/var/lib/kubelet",
				   .driver_folder = settings->driver_dir,
				   .vendor = settings->request.vendor,
				   .quarantine = settings->quarantine };
	if (*settings->operands)
		return fail(error, ERROR_INPUT, NULL, "unexpected '%s'; see 'allot-kubelet --help'",
			    *settings->operands);
	if (config->driver_folder && config->driver_folder[0] != '/')
		return fail(error, ERROR_INPUT, "give its whole path on the host",
			    "--driver-dir: '%s' does not start with /", config->driver_folder);
	return config_read(config, settings->file, error);
}

/* ALLOT_MACHINE has no say: a forgotten variable must not offer a cluster devices that are not there. */
static int open_machine(struct machine *machine, const char *sysroot, struct error *error)
{
	if (sysroot)
		log_message("simulated machine %s", sysroot);
	return sysroot ? machine_open_sysroot(machine, sysroot, error) : machine_open(machine, NULL, error);
}

int main(int argc, char **argv)
{
	static struct machine machine;
	static struct config config;
	struct settings settings = settings_default();
	struct error error;

	if (argc == 4 && equal(argv[1], HELPER_FLAG) && vendors_find_query(argv[2]))
		return helper_serve(vendors_find_query(argv[2])->answer, argv[2], argv[3]);
	if (argc == 2 && equal(argv[1], "--version"))
		return print_version();
	if (options_parse(&settings, argv + 1, IN_KUBELET, &error) < 0)
		return report_error(&error);
	if (settings.help)
		return print_help();
	if (configure(&config, &settings, &error) < 0 ||
	    open_machine(&machine, settings.sysroot, &error) < 0 || plugin_run(&machine, &config, &error) < 0)
		return report_error(&error);
	return EXIT_SUCCESS;
}
