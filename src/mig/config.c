#include "mig/config.h"

#include <strings.h>

#include "base/spelling.h"
#include "mig/document.h"

#define GKE_SIZE "GPUPartitionSize"
#define LARGEST_COUNT 999

/*
 * Stores each of a map's values in `values`, at its key's position in the NULL-terminated `keys`. An unknown
 * or repeated key is an error.
 */
static int read_fields(const struct node *map, const char *within, const char *const *keys,
		       const struct node **values, struct error *error)
{
	if (map->kind != NODE_MAP)
		return node_fail(error, map, within, "expected keys and values, such as '%s:'", keys[0]);
	for (size_t i = 0; i < map->count; i += 2) {
		const struct node *key = map->items[i];
		struct spelling spelling = { .word = key->text };
		size_t field = 0;

		while (keys[field] && !spelling_offer(&spelling, keys[field]))
			field++;
		if (!keys[field]) {
			spelling_fail(&spelling, "key", error);
			return fail_within(error, "line %zu", key->line);
		}
		if (values[field])
			return node_fail(error, key, key->text, "it is given twice");
		values[field] = map->items[i + 1];
	}
	return 0;
}

static bool is_word(const struct node *node, const char *word)
{
	return node->kind == NODE_SCALAR && strcasecmp(node->text, word) == 0;
}

static bool read_number(const struct node *node, uint64_t *number)
{
	return node->kind == NODE_SCALAR && scan_whole(node->text, number);
}

/* A lone value stands for a list of one. */
static size_t item_count(const struct node *node)
{
	return node->kind == NODE_LIST ? node->count : 1;
}

static const struct node *item_at(const struct node *node, size_t index)
{
	return node->kind == NODE_LIST ? node->items[index] : node;
}

/* mig-parted. */

static int read_devices(const struct node *devices, const struct mig_cards *cards, struct bitset *matched,
			struct error *error)
{
	uint64_t index;

	for (size_t i = 0; is_word(devices, "all") && i < cards->count; i++)
		bitset_add(matched, i);
	for (size_t i = 0; !is_word(devices, "all") && i < item_count(devices); i++) {
		if (devices->kind != NODE_LIST || !read_number(devices->items[i], &index))
			return node_fail(error, item_at(devices, i), "devices",
					 "expected 'all', or a list of indices such as [0, 1]");
		if (index < cards->count)
			bitset_add(matched, index);
	}
	return 0;
}

/* A PCI id is hexadecimal after 0x and otherwise decimal, whether it is a quoted string or a YAML number. */
static bool scan_pci_id(const char **cursor, uint64_t *id)
{
	bool is_hex = strncasecmp(*cursor, "0x", 2) == 0;

	*cursor += is_hex ? 2 : 0;
	return scan_digits(cursor, is_hex ? 16 : 10, id) && *id <= UINT32_MAX;
}

static int apply_filter(const struct node *filter, const struct mig_cards *cards, struct bitset *matched,
			struct error *error)
{
	struct bitset passed = { 0 };

	if (!filter || node_is_null(filter) || is_word(filter, "") || item_count(filter) == 0)
		return 0;
	for (size_t i = 0; i < item_count(filter); i++) {
		const char *text = item_at(filter, i)->text ?: "";
		uint64_t subsystem = UNKNOWN;
		uint64_t model = 0;

		if (!scan_pci_id(&text, &model) ||
		    (*text == ':' && (text++, !scan_pci_id(&text, &subsystem))) || *text)
			return node_fail(error, item_at(filter, i), "device-filter",
					 "expected a PCI device and vendor, such as \"0x20B010DE\"");
		for (size_t c = 0; c < cards->count; c++)
			if (cards->items[c].model == model &&
			    (subsystem == UNKNOWN || cards->items[c].subsystem == subsystem))
				bitset_add(&passed, c);
	}
	bitset_intersect(matched, &passed);
	return 0;
}

static int read_counts(const struct node *counts, struct mig_spec *spec, struct error *error)
{
	if (counts->kind != NODE_MAP)
		return node_fail(error, counts, "mig-devices",
				 "expected profiles and counts, such as '\"1g.5gb\": 7'");
	for (size_t i = 0; i < counts->count; i += 2) {
		const struct node *name = counts->items[i];
		uint64_t count;

		if (!read_number(counts->items[i + 1], &count) || count > LARGEST_COUNT)
			return node_fail(error, counts->items[i + 1], name->text,
					 "expected a count from 0 to %d", LARGEST_COUNT);
		for (size_t w = 0; w < spec->count; w++)
			if (strcasecmp(spec->wants[w].name, name->text) == 0)
				return node_fail(error, name, name->text, "it is given twice");
		if (count > 0 && mig_spec_add(spec, name->text, strlen(name->text), count, error) < 0)
			return fail_within(error, "line %zu: mig-devices", name->line);
	}
	if (counts->count > 0 && spec->count == 0)
		return node_fail(error, counts, "mig-devices",
				 "every count is 0; for no partitions, write {}");
	return 0;
}

static int read_spec(const struct node *entry, const struct node *enabled, const struct node *counts,
		     struct mig_spec *spec, struct error *error)
{
	spec->enabled = is_word(enabled, "true") || is_word(enabled, "yes") || is_word(enabled, "on");
	if (!spec->enabled && !is_word(enabled, "false") && !is_word(enabled, "no") &&
	    !is_word(enabled, "off"))
		return node_fail(error, enabled, "mig-enabled", "expected true or false");
	if (!counts || node_is_null(counts))
		return spec->enabled ? node_fail(error, entry, "mig-devices",
						 "it is missing; for no partitions, write {}")
				     : 0;
	if (read_counts(counts, spec, error) < 0)
		return -1;
	return !spec->enabled && spec->count > 0
		       ? node_fail(error, counts, "mig-devices", "it is given, but mig-enabled is false")
		       : 0;
}

/* If `requests` is NULL, the entry is only validated. */
static int read_entry(const struct node *entry, const char *within, const struct mig_cards *cards,
		      struct mig_request *requests, struct error *error)
{
	enum {
		DEVICES,
		ENABLED,
		COUNTS,
		FILTER
	};
	static const char *const keys[] = { "devices", "mig-enabled", "mig-devices", "device-filter", NULL };
	const struct node *values[ARRAY_SIZE(keys)] = { 0 };
	struct mig_request request = { .given = true, .line = entry->line };
	struct bitset matched = { 0 };

	if (read_fields(entry, within, keys, values, error) < 0)
		return -1;
	if (!values[DEVICES] || !values[ENABLED])
		return node_fail(error, entry, keys[values[DEVICES] ? ENABLED : DEVICES], "it is missing");
	if (read_devices(values[DEVICES], cards, &matched, error) < 0 ||
	    apply_filter(values[FILTER], cards, &matched, error) < 0 ||
	    read_spec(entry, values[ENABLED], values[COUNTS], &request.spec, error) < 0)
		return -1;
	request.optional = is_word(values[DEVICES], "all");
	/* Entries are applied in order, so the last that matches a card is what it ends up with. */
	FOR_EACH_BIT (c, &matched)
		if (requests)
			requests[c] = request;
	return 0;
}

static int read_configurations(const struct node *all, const char *name, const struct mig_cards *cards,
			       struct mig_request *requests, struct error *error)
{
	struct spelling spelling = { .word = name ?: "" };
	bool found = false;

	if (all->kind != NODE_MAP || all->count == 0)
		return node_fail(error, all, "mig-configs", "expected names, each with a list of entries");
	for (size_t i = 0; i < all->count; i += 2) {
		const char *own_name = all->items[i]->text;
		const struct node *entries = all->items[i + 1];
		bool is_chosen = spelling_offer(&spelling, own_name) || (!name && all->count == 2);

		if (entries->kind != NODE_LIST || entries->count == 0)
			return node_fail(error, entries, own_name,
					 "expected a list of entries, each starting with '- devices:'");
		if (is_chosen && found)
			return node_fail(error, all->items[i], own_name, "it is given twice");
		found |= is_chosen;
		for (size_t e = 0; e < entries->count; e++)
			if (read_entry(entries->items[e], own_name, cards, is_chosen ? requests : NULL,
				       error) < 0)
				return -1;
	}
	if (found)
		return 0;
	if (name)
		return spelling_fail(&spelling, "configuration", error);
	return fail(error, ERROR_INPUT, NULL, "it has %zu configurations; choose one with -c: %s",
		    all->count / 2, spelling.choices);
}

static int read_mig_parted(const struct node *root, const char *name, const struct mig_cards *cards,
			   struct mig_request *requests, struct error *error)
{
	static const char *const keys[] = { "version", "mig-configs", NULL };
	const struct node *values[ARRAY_SIZE(keys)] = { 0 };

	if (read_fields(root, "the file", keys, values, error) < 0)
		return -1;
	if (!values[0] || !values[1])
		return node_fail(error, root, keys[values[0] != NULL], "it is missing");
	if (!is_word(values[0], "v1"))
		return node_fail(error, values[0], "version", "only v1 is known");
	return read_configurations(values[1], name, cards, requests, error);
}

/* GKE. */

static const char *const gke_keys[] = { GKE_SIZE, "GPUSharingConfig", "MaxTimeSharedClientsPerGPU",
					"HealthCriticalXid", "GPUFractionDivisor" };

static bool is_gke(const struct node *root)
{
	for (size_t i = 0; i < root->count; i += 2)
		if (is_word(root->items[i], "version") || is_word(root->items[i], "mig-configs"))
			return false;
	return true;
}

/*
 * GKE ignores unknown keys. But if the file names no partition size, an unknown key is most likely that
 * setting, misspelt, so it is an error here.
 */
static int check_gke_keys(const struct node *root, struct error *error)
{
	for (size_t i = 0; i < root->count; i += 2) {
		struct spelling spelling = { .word = root->items[i]->text };
		bool is_known = false;

		for (size_t k = 0; k < ARRAY_SIZE(gke_keys); k++)
			is_known |= spelling_offer(&spelling, gke_keys[k]) ||
				    is_word(root->items[i], gke_keys[k]);
		if (!is_known) {
			spelling_fail(&spelling, "key", error);
			return fail_within(error, "line %zu", root->items[i]->line);
		}
	}
	return 0;
}

static int read_gke(const struct node *root, const struct mig_cards *cards, struct mig_request *requests,
		    struct error *error)
{
	struct mig_request request = { .given = true, .optional = true, .spec.enabled = true };
	const struct node *size = NULL;

	for (size_t i = 0; i < root->count; i += 2)
		if (is_word(root->items[i], GKE_SIZE))
			size = root->items[i + 1];
	if (!size || node_is_null(size) || is_word(size, ""))
		return check_gke_keys(root, error);
	if (size->kind != NODE_SCALAR)
		return node_fail(error, size, GKE_SIZE, "expected the name of a profile, such as \"1g.5gb\"");
	if (mig_spec_add(&request.spec, size->text, strlen(size->text), MIG_AS_MANY_AS_FIT, error) < 0)
		return fail_within(error, "line %zu: " GKE_SIZE, size->line);
	request.line = size->line;
	for (size_t c = 0; c < cards->count; c++)
		requests[c] = request;
	return 0;
}

/* Kubernetes. */

static const struct node *value_of(const struct node *map, const char *key)
{
	for (size_t i = 0; map->kind == NODE_MAP && i < map->count; i += 2)
		if (equal(map->items[i]->text, key))
			return map->items[i + 1];
	return NULL;
}

static bool is_config_map(const struct node *root)
{
	const struct node *kind = value_of(root, "kind");

	return kind && is_word(kind, "ConfigMap");
}

/* NVIDIA's GPU operator keeps mig-parted's file as the one value in a ConfigMap's data. */
static int read_config_map(const struct node *root, struct document *inner, struct error *error)
{
	const struct node *data = value_of(root, "data");

	if (!data || data->kind != NODE_MAP || data->count != 2 || data->items[1]->kind != NODE_SCALAR)
		return node_fail(error, data ?: root, "data",
				 "expected one key, with the text of the configuration as its value");
	return document_read_scalar(inner, data->items[1], error);
}

int mig_config_read(const char *path, const char *name, const struct mig_cards *cards,
		    struct mig_request *requests, struct error *error)
{
	SCOPED_DOCUMENT document = { 0 };
	SCOPED_DOCUMENT inner = { 0 };

	if (document_read(&document, path, error) < 0)
		return -1;
	if (is_config_map(document.root) && read_config_map(document.root, &inner, error) < 0)
		return fail_within(error, "%s", path);

	const struct node *root = inner.root ?: document.root;
	bool gke = root->kind == NODE_MAP && is_gke(root);

	if (gke && name)
		return fail(error, ERROR_INPUT, "leave out -c",
			    "%s is GKE's kind of file, which has only one configuration", path);
	if ((gke ? read_gke(root, cards, requests, error)
		 : read_mig_parted(root, name, cards, requests, error)) < 0)
		return fail_within(error, "%s", path);
	return 0;
}

static void write_counts(struct text *out, const struct mig_card *card)
{
	size_t start = out->length;

	for (size_t p = 0; p < card->profile_count; p++) {
		for (unsigned slices = 1; slices <= MIG_MOST_SLICES; slices++) {
			if (mig_count(&card->layout, p, slices) == 0)
				continue;
			text_add(out, "\n        \"");
			mig_name_compute(out, &card->profiles[p], slices);
			text_printf(out, "\": %u", mig_count(&card->layout, p, slices));
		}
	}
	text_add(out, out->length == start ? " {}\n" : "\n");
}

void mig_config_write(struct text *out, const struct mig_cards *cards, const struct bitset *chosen)
{
	text_add(out, "version: v1\nmig-configs:\n  current:\n");
	FOR_EACH_BIT (c, chosen) {
		const struct mig_card *card = &cards->items[c];

		text_printf(out, "    - devices: [%d]\n      mig-enabled: %s\n", c,
			    card->layout.enabled ? "true" : "false");
		if (card->layout.enabled) {
			text_add(out, "      mig-devices:");
			write_counts(out, card);
		}
	}
}
