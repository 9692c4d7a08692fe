#include "fuzz.h"

#include <fcntl.h>
#include <stdio.h>

#include "show/devices.h"
#include "vendor/vendors.h"

static char folder[PATH_MAX];

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED_MEMORY char *bytes = calloc(size + 1, 1);

	REQUIRE(bytes);
	fuzz(memcpy(bytes, data, size), size);
	return 0;
}

void fuzz_fail(const char *condition, const char *file, int line)
{
	fprintf(stderr, "%s:%d: not so: %s\n", file, line, condition);
	abort();
}

static void remove_folder(void)
{
	SCOPED_FD fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	SCOPED_NAMES files = { 0 };

	names_list(&files, fd, ".");
	for (size_t i = 0; i < files.count; i++)
		unlinkat(fd, files.items[i], 0);
	rmdir(folder);
}

const char *fuzz_folder(void)
{
	if (!folder[0]) {
		snprintf(folder, sizeof folder, "%s/allot-fuzz-XXXXXX", env_setting("TMPDIR") ?: "/tmp");
		REQUIRE(mkdtemp(folder) && atexit(remove_folder) == 0);
	}
	return folder;
}

const char *fuzz_file(const char *name, const void *bytes, size_t size)
{
	static char path[2 * PATH_MAX];

	snprintf(path, sizeof path, "%s/%s", fuzz_folder(), name);

	SCOPED_FD fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	REQUIRE(write(fd, bytes, size) == (ssize_t)size);
	return path;
}

static void check_device(const struct inventory *inventory, const struct device *device)
{
	SCOPED(env_free) struct env_changes changes = { 0 };
	const struct memory *memory = &device->memory;
	int position = (int)(device - inventory->devices);

	REQUIRE(device->id[0] && inventory_find(inventory, device->id) == device);
	REQUIRE(memory->free == UNKNOWN || memory->free <= memory->total);
	REQUIRE(device->index == (device_is_usable(device) ? position : -1));
	REQUIRE(device_is_usable(device) == ((size_t)position < inventory->usable));
	REQUIRE(device_is_usable(device) || device->detail[0]);
	if (device_is_usable(device))
		vendors_hand_over(&(struct handover){ inventory, &device, 1, .ids = IDS_AUTO, .share = 0.5 },
				  &changes, &(struct error){ 0 });
}

void fuzz_context(struct context *context)
{
	static char *const no_variables[] = { NULL };
	SCOPED_TEXT out = { 0 };
	struct error error;

	context->machine.environment = no_variables;
	REQUIRE(context->ledger || context_attach(context, &error) == 0);
	if (context_discover(context, WITH_EVERYTHING, &error) < 0)
		return;
	FOR_EACH_DEVICE (device, &context->inventory)
		check_device(&context->inventory, device);
	devices_as_json(&out, context, true);
	devices_as_table(&out, &(struct screen){ .columns = 80 }, context,
			 &(struct device_listing){ .columns = DEFAULT_COLUMNS_OF_ALL, .all = true });
	REQUIRE(!strchr(text_string(&out), '\033'));
}
