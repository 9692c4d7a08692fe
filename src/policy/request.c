#include "policy/request.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#include "base/quantity.h"
#include "policy/groups.h"

uint64_t device_bookable_memory(const struct device *device)
{
	const struct memory *memory = &device->memory;

	return memory->total != UNKNOWN && memory->reserved < memory->total ? memory->total - memory->reserved
									    : memory->total;
}

const char *device_packing_obstacle(const struct device *device)
{
	if (!device->lists_processes || device->memory.total == UNKNOWN)
		return "the use of its memory cannot be measured";
	if (device->indivisible)
		return "it serves one process at a time";
	return device->integrated || device->memory.unified ? "its memory is the host's" : NULL;
}

uint64_t share_of_memory(uint64_t memory, uint64_t total)
{
	if (total == UNKNOWN || memory > total || total == 0)
		return WHOLE + 1;
	/* Rounded down, so that three thirds fit. A unit is some hundred bytes at most. */
	return MAX((uint64_t)((long double)memory * WHOLE / total), 1);
}

uint64_t memory_of_share(uint64_t share, uint64_t total)
{
	return (uint64_t)((long double)total * share / WHOLE);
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

static struct bitset units_of(const char *node_id, const struct inventory *inventory)
{
	struct bitset units = { 0 };

	for (size_t i = 0; i < inventory->count; i++) {
		const struct device *device = &inventory->devices[i];

		if (vendor_is_declared(device->vendor) && device->partition && equal(device->parent, node_id))
			bitset_add(&units, i);
	}
	return units;
}

static int add_named(struct bitset *named, const char *entry, const struct inventory *inventory,
		     struct error *error)
{
	const struct device *match = inventory_find(inventory, entry);
	struct bitset indices = bitset_from_list(entry);
	struct bitset units = units_of(entry, inventory);
	size_t matches = match ? 1 : 0;

	if (!bitset_is_empty(&indices)) {
		int beyond =
			inventory->usable < BITSET_SIZE ? bitset_next(&indices, (int)inventory->usable) : -1;

		if (beyond >= 0)
			return fail(error, ERROR_IMPOSSIBLE, NULL, "no usable device has index %d", beyond);
		bitset_unite(named, &indices);
		return 0;
	}
	if (!bitset_is_empty(&units)) {
		bitset_unite(named, &units);
		return 0;
	}
	/* The id of a declared device is never shortened: widget-1 is not widget-10. */
	for (size_t i = 0, exact = matches; !exact && *entry && i < inventory->count; i++) {
		if (after_prefix(inventory->devices[i].id, entry) &&
		    !vendor_is_declared(inventory->devices[i].vendor)) {
			match = &inventory->devices[i];
			matches++;
		}
	}
	if (matches != 1)
		return fail(error, ERROR_IMPOSSIBLE,
			    "give indices or ids as 'allot ls -o index,id' shows them", "'%s' names %s",
			    entry, matches ? "several devices" : "no device");
	bitset_add(named, match - inventory->devices);
	return 0;
}

int devices_find_listed(struct bitset *named, const char *list, const struct inventory *inventory,
			struct error *error)
{
	for (const char *rest = list; rest; rest = scan_next_item(rest)) {
		char entry[128];

		COPY_ITEM(entry, rest);
		if (add_named(named, entry, inventory, error) < 0)
			return -1;
	}
	return 0;
}

static int find_listed(struct bitset *named, const char *list, const struct inventory *inventory,
		       struct error *error)
{
	if (devices_find_listed(named, list, inventory, error) < 0)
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

	if (devices_find_listed(&named, list, inventory, error) < 0)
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

/* Returns a remedy if the request asks for a size, and a declared device might have it. Otherwise NULL. */
static const char *remedy_for_unknown_size(const struct request *request, const struct inventory *inventory)
{
	struct request any_size = *request;

	any_size.memory = any_size.min_memory = 0;
	for (size_t i = 0; i < inventory->usable; i++) {
		const struct device *device = &inventory->devices[i];

		if (vendor_is_declared(device->vendor) && device->memory.total == UNKNOWN &&
		    request_suits(&any_size, device) && !request_suits(request, device))
			return "leave out the size, or give the devices' section of the configuration a key "
			       "such as 'memory = 16G'";
	}
	return NULL;
}

static int refuse(const struct request *request, const struct inventory *inventory, size_t suitable,
		  size_t of_one_vendor, struct error *error)
{
	SCOPED_TEXT asked = { 0 };
	SCOPED_TEXT limits = { 0 };

	describe_amount(&asked, MAX(request->count, 1), request->share, request->memory);
	request_describe_limits(&limits, request);
	if (limits.length > 0)
		text_printf(&asked, " with%s", text_string(&limits));
	for (size_t i = 0; suitable == 0 && i < inventory->usable; i++) {
		const struct device *device = &inventory->devices[i];

		if (request->memory > device_bookable_memory(device) &&
		    request->memory <= device->memory.total)
			return fail(error, ERROR_IMPOSSIBLE,
				    "book less, or leave out -m to take whole devices",
				    "asked for %s, but the driver keeps %s of GPU %s for itself, which "
				    "leaves %" PRIu64 " MiB",
				    text_string(&asked), format_size(device->memory.reserved).text,
				    device_label(device).text, device_bookable_memory(device) / MIB);
	}
	if (inventory->usable == 0)
		return fail(error, ERROR_IMPOSSIBLE, NULL, "there is no GPU that can be used here");
	if (suitable >= request->count && suitable > 0)
		return fail(error, ERROR_IMPOSSIBLE, NULL,
			    "asked for %s, but a job's are of one vendor, and none has over %zu",
			    text_string(&asked), of_one_vendor);
	if (suitable < inventory->usable)
		return fail(error, ERROR_IMPOSSIBLE, remedy_for_unknown_size(request, inventory),
			    "asked for %s, but %zu of the %zu usable can give that", text_string(&asked),
			    suitable, inventory->usable);
	return fail(error, ERROR_IMPOSSIBLE, NULL, "asked for %s, but only %zu %s usable here",
		    text_string(&asked), suitable, suitable == 1 ? "is" : "are");
}

/* They are dropped even if the other cards are broken or too small, since the job meant one of those. */
void request_drop_last_resorts(const struct request *request, const struct inventory *inventory,
			       struct bitset *candidates)
{
	bool has_others = false;

	if (request->vendor || request->model || request->devices || request->only.count > 0)
		return;
	FOR_EACH_DEVICE (device, inventory)
		has_others |= !device->last_resort;
	FOR_EACH_BIT (i, candidates)
		if (has_others && inventory->devices[i].last_resort)
			bitset_remove(candidates, i);
}

/* For a request of several devices. Those that go with any other come first, being the better linked. */
static int keep_combinable(const struct request *request, const struct inventory *inventory,
			   struct bitset *candidates, struct error *error)
{
	struct bitset keeping[COMBINATION_NONE + 1] = { 0 };
	const char *rule = NULL;
	size_t needed = request->all ? 1 : request->count;
	size_t suitable = bitset_count(candidates);

	if ((!request->all && request->count < 2) || suitable < MAX(needed, 2))
		return 0;
	FOR_EACH_BIT (i, candidates) {
		bitset_add(&keeping[inventory->devices[i].combination], i);
		rule = rule ?: inventory->devices[i].vendor->combination_rule;
	}
	*candidates = keeping[bitset_count(&keeping[COMBINATION_ANY]) >= needed ? COMBINATION_ANY
										: COMBINATION_OWN_KIND];
	if (bitset_count(candidates) >= needed)
		return 0;
	return fail(error, ERROR_IMPOSSIBLE, rule,
		    "%zu devices suit, but one job cannot have so many of them", suitable);
}

static struct group_member device_at(const void *devices, int index)
{
	return group_member_of((const struct device *)devices + index);
}

static int resolve_groups(const struct inventory *inventory, struct bitset *candidates, unsigned count,
			  struct error *error)
{
	int first = bitset_next(candidates, 0);

	keep_whole_groups(candidates, count, (struct group_members){ device_at, inventory->devices });
	if (first < 0 || !bitset_is_empty(candidates))
		return 0;
	return fail(error, ERROR_IMPOSSIBLE, inventory->devices[first].vendor->group_rule,
		    "asked for %u devices, but no %u of those that suit go together", count, count);
}

int request_resolve(const struct request *request, const struct inventory *inventory,
		    struct bitset *candidates, unsigned *count, struct error *error)
{
	size_t total[VENDOR_NUMBERS] = { 0 };
	size_t discrete[VENDOR_NUMBERS] = { 0 };
	size_t richest = 0;
	size_t most = 0;

	if (request_is_for_slice(request)) {
		*count = 1;
		return 0;
	}
	request_drop_last_resorts(request, inventory, candidates);
	if (keep_combinable(request, inventory, candidates, error) < 0)
		return -1;
	FOR_EACH_BIT (i, candidates) {
		total[vendor_number(inventory->devices[i].vendor)]++;
		discrete[vendor_number(inventory->devices[i].vendor)] += !inventory->devices[i].integrated;
	}
	FOR_EACH_VENDOR_NUMBER (v) {
		most = MAX(most, total[v]);
		if ((COMPARE(discrete[v], discrete[richest]) ?: COMPARE(total[v], total[richest])) > 0)
			richest = v;
	}
	*count = request->all ? MAX(total[richest], 1) : request->count;
	if (most < *count)
		return refuse(request, inventory, bitset_count(candidates), most, error);
	for (size_t i = 0; i < inventory->usable; i++) {
		size_t vendor = vendor_number(inventory->devices[i].vendor);

		if (*count == 0 || total[vendor] < *count || (request->all && vendor != richest))
			bitset_remove(candidates, i);
	}
	return resolve_groups(inventory, candidates, *count, error);
}

void describe_amount(struct text *out, unsigned count, uint64_t share, uint64_t memory)
{
	if (memory && count > 0)
		text_printf(out, "%s on %s", format_size(memory).text, count == 1 ? "" : "each of ");
	else if (share < WHOLE && count > 0)
		text_printf(out, "%g of %s", (double)share / WHOLE, count == 1 ? "" : "each of ");
	if (count == 1 && (memory || share < WHOLE))
		text_add(out, "a GPU");
	else
		text_printf(out, "%u GPU%s", count, plural(count));
}
