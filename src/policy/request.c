/* A request's filter. Whether the devices that pass it are enough is in resolve.c. */
#include "policy/request.h"

#include <ctype.h>
#include <strings.h>

#include "base/quantity.h"
#include "policy/device_list.h"

const char *device_packing_obstacle(const struct device *device)
{
	if (!device->lists_processes || device->memory.total == UNKNOWN)
		return "the use of its memory cannot be measured";
	if (device->indivisible)
		return "it serves one process at a time";
	return device->integrated || device->memory.unified ? "its memory is the host's" : NULL;
}

struct bitset usable_devices(const struct inventory *inventory)
{
	struct bitset set = { 0 };

	for (size_t i = 0; i < inventory->usable; i++)
		bitset_add(&set, i);
	return set;
}

/* A10 is not in A100: a number in the pattern must end where the name's does. */
static bool names_model(const char *name, const char *pattern)
{
	size_t length = strlen(pattern);

	for (const char *at = name; *at && (at = strcasestr(at, pattern)); at++)
		if (!isdigit((unsigned char)at[length]) || !isdigit((unsigned char)pattern[length - 1]))
			return true;
	return false;
}

/* A profile is meant exactly: 3g.20gb is not 1c.3g.20gb, a third of one. */
static bool is_model(const struct device *device, const char *pattern)
{
	if (strchr(pattern, '.') && strcasestr(device->profile, pattern))
		return strcasecmp(device->profile, pattern) == 0;
	return names_model(device->name, pattern) || names_model(device->arch, pattern);
}

static bool is_of(const struct device *device, const char *vendor, const char *model)
{
	return (!vendor || strcasecmp(vendor, device->vendor->name) == 0) &&
	       (!model || is_model(device, model));
}

bool request_suits(const struct request *request, const struct device *device)
{
	uint64_t total = device->memory.total;

	if (request->excluded.count > 0 && key_set_has(&request->excluded, device_unique_key(device)))
		return false;
	if (request->profile && strcasecmp(request->profile, device->profile) != 0)
		return false;
	return is_of(device, request->vendor, request->model) &&
	       is_of(device, request->outer_vendor, request->outer_model) &&
	       request->min_memory <= (total == UNKNOWN ? 0 : total) &&
	       request->memory <= (total == UNKNOWN ? 0 : device_bookable_memory(device));
}

static int refuse_unusable(const struct device *device, struct error *error)
{
	return fail(error, ERROR_IMPOSSIBLE, NULL, "--device: %s is not usable here: %s", device->id,
		    device->detail);
}

static int find_listed(struct bitset *named, const char *list, const struct inventory *inventory,
		       struct error *error)
{
	if (device_list_parse(named, list, inventory, error) < 0)
		return fail_within(error, "--device");
	FOR_EACH_BIT (i, named)
		if (!device_is_usable(&inventory->devices[i]))
			return refuse_unusable(&inventory->devices[i], error);
	return 0;
}

/* A card stands for its partitions too. */
int request_exclude(struct request *request, const char *list, const struct inventory *inventory,
		    struct error *error)
{
	struct bitset named = { 0 };

	if (device_list_parse(&named, list, inventory, error) < 0)
		return fail_within(error, "--exclude");
	FOR_EACH_BIT (i, &named)
		FOR_EACH_DEVICE (device, inventory)
			if ((device == &inventory->devices[i] ||
			     equal(device->parent, inventory->devices[i].id)) &&
			    key_set_add(&request->excluded, device_unique_key(device)) < 0)
				return fail_memory(error);
	return 0;
}

/* The request goes on with those of its devices that are left, as long as they are enough. */
static int find_pinned(struct bitset *named, const struct request *request, const struct inventory *inventory,
		       struct error *error)
{
	const struct device *unusable = NULL;

	FOR_EACH_DEVICE (device, inventory) {
		if (!key_set_has(&request->only, device_unique_key(device)))
			continue;
		if (device_is_usable(device))
			bitset_add(named, device->index);
		else
			unusable = device;
	}
	if (bitset_count(named) >= MIN(request->count, request->only.count))
		return 0;
	if (unusable)
		return refuse_unusable(unusable, error);
	return fail(error, ERROR_IMPOSSIBLE, NULL, "a device that was asked for%s%s is no longer there",
		    request->devices ? " with --device " : "", request->devices ?: "");
}

int request_filter(const struct request *request, const struct inventory *inventory,
		   struct bitset *candidates, struct error *error)
{
	const char *list = request_is_for_slice(request) ? NULL : request->devices;
	struct bitset named = { 0 };

	if ((request->only.count > 0 ? find_pinned(&named, request, inventory, error)
				     : find_listed(&named, list, inventory, error)) < 0)
		return -1;
	if (request->only.count > 0 || list)
		bitset_intersect(candidates, &named);
	for (size_t i = 0; i < inventory->usable; i++)
		if (!request_suits(request, &inventory->devices[i]))
			bitset_remove(candidates, i);
	return 0;
}

int request_pin_devices(struct request *request, const struct inventory *inventory, struct error *error)
{
	struct bitset named = { 0 };

	if (request_is_for_slice(request))
		return 0;
	if (find_listed(&named, request->devices, inventory, error) < 0)
		return -1;
	FOR_EACH_BIT (i, &named)
		if (key_set_add(&request->only, device_unique_key(&inventory->devices[i])) < 0)
			return fail_memory(error);
	return request_exclude(request, request->unwanted, inventory, error);
}

void request_free(struct request *request)
{
	key_set_free(&request->only);
	key_set_free(&request->excluded);
	key_set_free(&request->avoided);
}

void request_describe_limits(struct text *out, const struct request *request)
{
	if (request->vendor)
		text_printf(out, " --vendor %s", request->vendor);
	if (request->model)
		text_printf(out, " --model '%s'", request->model);
	if (request->min_memory)
		text_printf(out, " --min-gpu-mem %s", format_size(request->min_memory).text);
	if (request->devices)
		text_printf(out, " --device %s", request->devices);
	if (request->unwanted)
		text_printf(out, " --exclude %s", request->unwanted);
}
