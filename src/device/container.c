#include "device/container.h"

#include "device/vendor.h"

int mounts_add(struct mounts *mounts, const char *from, const char *folder, const char *name)
{
	SCOPED_TEXT path = { 0 };

	text_printf(&path, "%s/%s", folder, name);
	for (size_t i = 0; i < mounts->count; i++)
		if (equal(mounts->items[i].to, text_string(&path)))
			return 0;

	SCOPED_MEMORY char *source = strdup(from);
	SCOPED_MEMORY char *target = text_take(&path);
	struct mount *mount = source && target ? APPEND(mounts->items, mounts->count) : NULL;

	if (!mount)
		return -1;
	*mount = (struct mount){ .from = MOVE(source), .to = MOVE(target) };
	return 0;
}

void mounts_free(struct mounts *mounts)
{
	for (size_t i = 0; i < mounts->count; i++) {
		free(mounts->items[i].from);
		free(mounts->items[i].to);
	}
	free(mounts->items);
	*mounts = (struct mounts){ 0 };
}

int device_add_nodes(struct names *nodes, const struct machine *machine, const struct device *device,
		     struct error *error)
{
	const struct vendor *vendor = device->vendor;

	if (!device->node[0])
		return fail(error, ERROR_SYSTEM, "see 'allot doctor'", "the device node of %s is not known",
			    device->id);
	if (names_add_once(nodes, device->node) < 0 ||
	    (vendor->add_further_nodes && vendor->add_further_nodes(nodes, machine, device) < 0))
		return fail_memory(error);
	return 0;
}

int vendor_add_control_nodes(struct names *nodes, const struct machine *machine, const struct vendor *vendor,
			     struct error *error)
{
	for (const struct control_node *node = vendor->control_nodes; node && node->path; node++) {
		bool exists = machine_access(machine, node->path) != ENOENT;

		if (!exists && node->remedy)
			return fail(error, ERROR_SYSTEM, node->remedy,
				    "a container needs %s, and there is none", node->path);
		if (exists && names_add_once(nodes, node->path) < 0)
			return fail_memory(error);
	}
	return 0;
}
