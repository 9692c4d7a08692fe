#include "api/wishes.h"

#include "base/spelling.h"
#include "policy/readers.h"

static int read_switch(void *field, const char *value, struct error *error)
{
	int choice = read_choice(value, "value", (const char *[]){ "0", "1", NULL }, error);

	*(bool *)field = choice == 1;
	return MIN(choice, 0);
}

#define FIELD(name) offsetof(struct wishes, name)

static int read_wish(struct wishes *wishes, char *option, struct error *error)
{
	static const struct {
		const char *name;
		int (*read)(void *field, const char *value, struct error *error);
		size_t field;
	} known[] = {
		{ "gpus", read_gpus, FIELD(request) },
		{ "gpu-mem", read_booking, FIELD(request.memory) },
		{ "min-gpu-mem", read_size, FIELD(request.min_memory) },
		{ "model", read_text, FIELD(request.model) },
		{ "vendor", read_vendor, FIELD(request.vendor) },
		{ "device", read_text, FIELD(request.devices) },
		{ "ignore-busy", read_switch, FIELD(request.ignore_busy) },
		{ "need", read_needs, FIELD(request.needs) },
		{ "ids", read_ids, FIELD(ids) },
		{ "machine", read_text, FIELD(machine) },
		{ "command", read_text, FIELD(command) },
	};
	struct spelling spelling = { .word = strsep(&option, "=") };

	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		if (!spelling_offer(&spelling, known[i].name))
			continue;
		if (!option)
			return fail(error, ERROR_INPUT, "write it as NAME=VALUE",
				    "the option '%s' has no value", known[i].name);
		return known[i].read((char *)wishes + known[i].field, option, error) < 0
			       ? fail_within(error, "%s", known[i].name)
			       : 0;
	}
	return spelling_fail(&spelling, "option", error);
}

int wishes_read(struct wishes *wishes, const char *const *options, struct error *error)
{
	wishes->request = REQUEST_ONE_DEVICE;
	wishes->command = program_invocation_name;
	for (struct names *copies = &wishes->copies; options && *options; options++) {
		if (names_add(copies, *options, SIZE_MAX) < 0)
			return fail_memory(error);
		if (read_wish(wishes, copies->items[copies->count - 1], error) < 0)
			return -1;
	}
	if (wishes->request.memory && wishes->request.share < WHOLE)
		return fail(error, ERROR_INPUT, "give one of them",
			    "gpu-mem and a fraction for gpus both name a share");
	return 0;
}
