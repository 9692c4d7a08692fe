/*
 * Discovery on a machine of four vendors whose files and libraries say odd things. Each line of the input
 * changes one fact: its first three bytes say which, from where and how much, and the rest goes in there.
 */
#include "fuzz.h"
#include "machine/snapshot.h"

static void splice_value(struct fact *fact, size_t start, size_t length, const char *replacement, size_t size)
{
	SCOPED_TEXT value = { 0 };

	start = MIN(start, strlen(fact->value));
	text_append(&value, fact->value, start);
	text_append(&value, replacement, size);
	text_add(&value, fact->value + start + MIN(length, strlen(fact->value + start)));
	free(fact->value);
	fact->value = text_take(&value);
}

void fuzz(const char *bytes, size_t size)
{
	SCOPED(context_close) struct context context = { .machine.root_fd = -1 };
	struct recording *recording = &context.machine.recording;

	REQUIRE(snapshot_load(recording, FIXTURES "/snapshot-1", &(struct error){ 0 }) == 0);
	for (size_t at = 0, length; at + 3 <= size; at += 3 + length + 1) {
		const uint8_t *where = (const uint8_t *)bytes + at;
		struct fact *fact = &recording->facts[where[0] % recording->count];

		length = strcspn(bytes + at + 3, "\n");
		splice_value(fact, where[1] * (1 + strlen(fact->value) / 256), where[2], bytes + at + 3,
			     length);
		if (length == 0)
			fact->error = where[2] % 128;
	}
	fuzz_context(&context);
}
