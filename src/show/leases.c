#include "show/leases.h"

#include "base/json.h"
#include "base/process.h"
#include "lease/cards.h"
#include "lease/holders.h"
#include "lease/review.h"
#include "show/table.h"

struct entry {
	const struct lease_record *record;
	enum verdict verdict;  /* of a waiter */
	struct bitset devices; /* the cards that it holds, or that idle for it */
};

struct outsider {
	const struct device *device;
	pid_t pid; /* 0 for memory that no process is known to have */
	uint64_t memory;
};

struct overview {
	struct entry *entries; /* leases by age, then waiters by turn */
	size_t entry_count;
	struct outsider *outsiders;
	size_t outsider_count;
};

static void overview_free(struct overview *overview)
{
	free(overview->entries);
	free(overview->outsiders);
}

static void gather_waiters(struct overview *overview, struct ledger *ledger, uint32_t scope)
{
	SCOPED_REVIEW review = { 0 };

	if (!review_scope(&review, ledger, scope, -1))
		return;
	for (size_t i = 0; i < review.waiter_count; i++) {
		int slot = ledger_slot(ledger, review.order[i]);
		struct entry *entry =
			review.order[i]->state ? APPEND(overview->entries, overview->entry_count) : NULL;

		if (!entry)
			continue;
		entry->record = review.order[i];
		entry->verdict = review.outcomes[slot].verdict;
		FOR_EACH_BIT (c, &entry->record->cards)
			if (review.idle_for[c] == slot)
				bitset_add(&entry->devices, c);
	}
}

static void add_outsider(struct overview *overview, struct outsider outsider)
{
	if (APPEND(overview->outsiders, overview->outsider_count))
		overview->outsiders[overview->outsider_count - 1] = outsider;
}

static int by_age(const void *a, const void *b)
{
	return COMPARE(((const struct entry *)a)->record->since, ((const struct entry *)b)->record->since);
}

static struct overview gather(struct context *context)
{
	struct overview overview = { 0 };

	FOR_EACH_LEASE (record, &context->ledger)
		if (record->state == RECORD_HELD && APPEND(overview.entries, overview.entry_count))
			overview.entries[overview.entry_count - 1] =
				(struct entry){ .record = record, .devices = record->cards };
	SORT(overview.entries, overview.entry_count, by_age);

	size_t held = overview.entry_count;

	gather_waiters(&overview, &context->ledger, 0);
	for (size_t i = 0; i < held; i++)
		gather_waiters(&overview, &context->ledger, overview.entries[i].record->id);
	FOR_EACH_DEVICE (device, &context->inventory) {
		struct bitset leased;
		struct outside_use use = cards_outside_use(&context->ledger, device, &leased);

		for (size_t i = 0; i < MIN(device->process_count, BITSET_SIZE); i++)
			if (device->processes[i].computes && !bitset_has(&leased, i))
				add_outsider(&overview, (struct outsider){ device, device->processes[i].pid,
									   device->processes[i].memory });
		if (use.unexplained)
			add_outsider(&overview, (struct outsider){ device, 0, use.unexplained });
	}
	return overview;
}

static void describe_cards(struct text *out, const struct context *context, const struct bitset *cards)
{
	FOR_EACH_BIT (c, cards) {
		text_separate(out, ",");
		describe_card(out, context, c);
	}
}

static void describe_obstacle(struct text *out, const struct context *context, const struct entry *entry)
{
	SCOPED_TEXT idle = { 0 };

	describe_cards(&idle, context, &entry->devices);
	if (entry->verdict == VERDICT_ASLEEP)
		text_add(out, "passed over: it does not answer");
	else if (entry->verdict == VERDICT_BLOCKED)
		text_add(out, "blocked by outside use");
	else if (entry->verdict == VERDICT_GO)
		text_add(out, "starting");
	else if (idle.length > 0)
		text_printf(out, "GPU %s kept idle for it", idle.data);
	else
		text_add(out, "waits for leases to end");
}

static void add_entry(struct table *table, const struct context *context, const struct entry *entry)
{
	const struct lease_record *record = entry->record;
	bool held = record->state == RECORD_HELD;
	SCOPED_TEXT amount = { 0 };
	SCOPED_TEXT where = { 0 };

	describe_amount(&amount, record->count, record->share, record->memory);
	if (record->parent)
		text_printf(&amount, " of " LEASE_ID, record->parent);
	if (held)
		describe_cards(&where, context, &entry->devices);
	else
		describe_obstacle(&where, context, entry);
	table_add(table, LEASE_ID, record->id);
	table->style = held ? STYLE_GOOD : STYLE_WARNING;
	table_add(table, "%s", held ? "running" : "waiting");
	table->style = STYLE_PLAIN;
	table_add(table, "%s", user_name(record->uid).text);
	table_add(table, "%d", record->launcher);
	table_add(table, "%s", format_duration(clock_calendar() - MAX(record->since, 0)).text);
	table_add(table, "%s", text_string(&amount));
	table_add(table, "%s", where.length ? where.data : "-");
	table_add(table, "%s", record->command);
}

static void add_outsider_row(struct table *table, const struct context *context,
			     const struct outsider *outsider)
{
	struct process process = { .name = "-" };
	struct label user = user_name(process_owner(local_pid(context, outsider->pid)));

	process_read(&process, local_pid(context, outsider->pid));
	if (outsider->pid)
		table_add(table, "%d", outsider->pid);
	else
		table_add(table, "unlisted");
	table_add(table, "%s", user.text[0] ? user.text : "-");
	if (device_is_usable(outsider->device))
		table_add(table, "%d", outsider->device->index);
	else
		table_add(table, "%s", outsider->device->id);
	table_add(table, "%s", format_size(outsider->memory).text);
	table_add(table, "%s", process.name);
}

void leases_as_tables(struct text *out, const struct screen *screen, struct context *context)
{
	SCOPED(overview_free) struct overview overview = gather(context);
	SCOPED_TABLE leases = { .cut_to_fit = true };
	SCOPED_TABLE outsiders = { .cut_to_fit = true };

	table_add_headings(&leases, "ID,STATE,USER,PID,FOR,REQUEST,DEVICES,COMMAND");
	for (size_t i = 0; i < overview.entry_count; i++)
		add_entry(&leases, context, &overview.entries[i]);
	table_render(&leases, screen, out);
	if (overview.outsider_count == 0)
		return;
	text_add_char(out, '\n');
	table_add_headings(&outsiders, "OUTSIDE PID,USER,DEVICE,MEMORY,COMMAND");
	for (size_t i = 0; i < overview.outsider_count; i++)
		add_outsider_row(&outsiders, context, &overview.outsiders[i]);
	table_render(&outsiders, screen, out);
}

static void add_cards_json(struct json *json, const char *key, const struct context *context,
			   const struct bitset *cards)
{
	json_open(json, key, '[');
	FOR_EACH_BIT (c, cards)
		json_string(json, NULL, card_id(context, c));
	json_close(json, ']');
}

static void add_entry_json(struct json *json, const struct context *context, const struct entry *entry)
{
	static const struct bitset none;
	const struct lease_record *record = entry->record;
	bool held = record->state == RECORD_HELD;
	int first = bitset_next(&record->cards, 0);
	SCOPED_TEXT obstacle = { 0 };

	if (!held)
		describe_obstacle(&obstacle, context, entry);
	json_open(json, NULL, '{');
	json_string(json, "id", lease_id_label(record->id).text);
	json_string(json, "state", held ? "running" : "waiting");
	json_string(json, "user", user_name(record->uid).text);
	json_index(json, "pid", record->launcher);
	add_cards_json(json, "devices", context, held ? &entry->devices : &none);
	json_real(json, "share",
		  first < 0 ? 0 : (double)ticket_share_of(record, &context->ledger.cards[first]) / WHOLE);
	json_string(json, "command", record->command);
	json_number(json, "count", record->count);
	json_number(json, "memory", record->memory ?: UNKNOWN);
	json_index(json, "since", record->since / SECOND);
	json_string(json, "parent", lease_id_label(record->parent).text);
	add_cards_json(json, "reserved", context, held ? &none : &entry->devices);
	json_string(json, "detail", text_string(&obstacle));
	json_close(json, '}');
}

void leases_as_json(struct text *out, struct context *context)
{
	SCOPED(overview_free) struct overview overview = gather(context);
	struct json json = { .out = out };

	json_open(&json, NULL, '{');
	json_number(&json, "version", 1);
	json_bool(&json, "simulated", machine_is_simulated(&context->machine));
	json_open(&json, "leases", '[');
	for (size_t i = 0; i < overview.entry_count; i++)
		add_entry_json(&json, context, &overview.entries[i]);
	json_close(&json, ']');
	json_open(&json, "outside", '[');
	for (const struct outsider *each = overview.outsiders;
	     each && each < overview.outsiders + overview.outsider_count; each++) {
		json_open(&json, NULL, '{');
		json_index(&json, "pid", each->pid ?: -1);
		json_string(&json, "user", user_name(process_owner(local_pid(context, each->pid))).text);
		json_string(&json, "device", each->device->id);
		json_number(&json, "memory", each->memory);
		json_close(&json, '}');
	}
	json_close(&json, ']');
	json_close(&json, '}');
}
