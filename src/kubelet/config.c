/* GKE reads the file with Go's JSON: keys match in any case, and a zero or a null means "not set". */
#include "kubelet/config.h"

#include <strings.h>

#include "base/env.h"
#include "base/scan.h"
#include "base/spelling.h"
#include "mig/document.h"

#define XID_VARIABLE "XID_CONFIG"
#define DOUBLE_BIT_ERROR 48
#define MOST_SHARES 1000

enum key {
	PARTITION_SIZE,
	SHARING,
	OLD_SHARES,
	CRITICAL_XIDS,
	FRACTION_DIVISOR,
	KEY_COUNT,
};

static const char *const keys[] = {
	[PARTITION_SIZE] = "GPUPartitionSize",       [SHARING] = "GPUSharingConfig",
	[OLD_SHARES] = "MaxTimeSharedClientsPerGPU", [CRITICAL_XIDS] = "HealthCriticalXid",
	[FRACTION_DIVISOR] = "GPUFractionDivisor",   [KEY_COUNT] = NULL,
};

enum sharing_key {
	STRATEGY,
	SHARES,
	SHARING_KEY_COUNT,
};

static const char *const sharing_keys[] = { "GPUSharingStrategy", "MaxSharedClientsPerGPU", NULL };

/*
 * Stores each of a map's values in `values`, at its key's position in `names`. Unlike GKE, it refuses an
 * unknown key.
 */
static int sort_values(const struct node *map, const char *within, const char *const *names,
		       const struct node **values, struct error *error)
{
	if (map && map->kind != NODE_MAP)
		return node_fail(error, map, within, "expected keys and values, such as {\"%s\": ...}",
				 names[0]);
	for (size_t i = 0; map && i < map->count; i += 2) {
		const struct node *key = map->items[i];
		struct spelling spelling = { .word = key->text };
		size_t position = 0;

		while (names[position] && strcasecmp(key->text, names[position]) != 0)
			spelling_offer(&spelling, names[position++]);
		if (!names[position]) {
			spelling_fail(&spelling, "setting", error);
			return fail_within(error, "line %zu", key->line);
		}
		if (values[position])
			return node_fail(error, key, key->text, "it is given twice");
		values[position] = node_is_null(map->items[i + 1]) ? NULL : map->items[i + 1];
	}
	return 0;
}

static int read_number(const struct node *node, const char *key, unsigned most, unsigned *number,
		       struct error *error)
{
	uint64_t value = 0;

	if (node && (node->kind != NODE_SCALAR || !scan_whole(node->text, &value) || value > most))
		return node_fail(error, node, key, "expected a whole number up to %u", most);
	*number = value;
	return 0;
}

static int read_size(struct config *config, const struct node *size, struct error *error)
{
	if (size && (size->kind != NODE_SCALAR || strlen(size->text) >= sizeof config->partition_size))
		return node_fail(error, size, keys[PARTITION_SIZE],
				 "expected the name of a profile, such as \"1g.5gb\"");
	COPY(config->partition_size, size ? size->text : "");
	return 0;
}

static int read_sharing(struct config *config, const struct node *sharing, struct error *error)
{
	const struct node *values[SHARING_KEY_COUNT] = { 0 };
	unsigned shares = 0;

	if (sort_values(sharing, keys[SHARING], sharing_keys, values, error) < 0 ||
	    read_number(values[SHARES], sharing_keys[SHARES], MOST_SHARES, &shares, error) < 0)
		return -1;

	const char *strategy = !values[STRATEGY] ? "" : values[STRATEGY]->text ?: "?";

	if (*strategy && !equal(strategy, "time-sharing"))
		return node_fail(error, values[STRATEGY], sharing_keys[STRATEGY],
				 "'%.40s' is not implemented; use \"time-sharing\"", strategy);
	if (*strategy && shares == 0)
		return node_fail(error, sharing, sharing_keys[SHARES], "time-sharing needs it, above 0");
	if (!*strategy && shares > 0)
		return node_fail(error, sharing, sharing_keys[STRATEGY],
				 "it is missing; use \"time-sharing\"");
	config->shares = MAX(shares, 1);
	return 0;
}

/* As on GKE, a configured list of Xids always includes the double-bit ECC error too. */
static void add_xid(struct config *config, unsigned xid)
{
	bitset_add(&config->critical_xids, xid);
	bitset_add(&config->critical_xids, DOUBLE_BIT_ERROR);
}

static int read_xids(struct config *config, const struct node *list, struct error *error)
{
	if (list && list->kind != NODE_LIST)
		return node_fail(error, list, keys[CRITICAL_XIDS], "expected a list, such as [48, 79]");
	for (size_t i = 0; list && i < list->count; i++) {
		unsigned xid = 0;

		if (read_number(list->items[i], keys[CRITICAL_XIDS], BITSET_SIZE - 1, &xid, error) < 0)
			return -1;
		add_xid(config, xid);
	}
	return 0;
}

static int read_settings(struct config *config, const struct node *root, struct error *error)
{
	const struct node *values[KEY_COUNT] = { 0 };
	unsigned old_shares = 0;
	unsigned divisor = 0;

	if (sort_values(root, "the file", keys, values, error) < 0 ||
	    read_size(config, values[PARTITION_SIZE], error) < 0 ||
	    read_sharing(config, values[SHARING], error) < 0 ||
	    read_xids(config, values[CRITICAL_XIDS], error) < 0 ||
	    read_number(values[OLD_SHARES], keys[OLD_SHARES], MOST_SHARES, &old_shares, error) < 0 ||
	    read_number(values[FRACTION_DIVISOR], keys[FRACTION_DIVISOR], MOST_SHARES, &divisor, error) < 0)
		return -1;
	if (divisor > 1)
		return node_fail(error, values[FRACTION_DIVISOR], keys[FRACTION_DIVISOR],
				 "it is not implemented; leave it out");
	/* The deprecated setting wins on GKE too. */
	config->shares = old_shares ?: config->shares;
	return 0;
}

static int read_xid_variable(struct config *config, struct error *error)
{
	const char *list = env_setting(XID_VARIABLE);

	if (list)
		config->critical_xids = (struct bitset){ 0 };
	for (const char *item = list; item; item = scan_next_item(item)) {
		const char *rest = item + strspn(item, " \n");
		uint64_t xid;

		if (!scan_digits(&rest, 10, &xid) || xid >= BITSET_SIZE ||
		    !strchr(",", rest[strspn(rest, " \n")]))
			return fail(error, ERROR_INPUT, "give numbers by commas, such as 48,79",
				    XID_VARIABLE ": '%.*s' is not an Xid", (int)strcspn(item, ","), item);
		add_xid(config, xid);
	}
	return 0;
}

int config_read(struct config *config, const char *path, struct error *error)
{
	SCOPED_DOCUMENT document = { 0 };

	if (!path && (access(GPU_CONFIG, F_OK) == 0 || errno != ENOENT))
		path = GPU_CONFIG;
	if (path && document_read(&document, path, error) < 0)
		return -1;
	if (read_settings(config, document.root, error) < 0)
		return fail_within(error, "%s", path);
	return read_xid_variable(config, error);
}
