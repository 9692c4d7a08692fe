#include "machine/builtin_mig.h"

/*
 * From NVIDIA's MIG guide. After its status, a "profile" line has the kind, id, slices, most instances at
 * once, multiprocessors, MiB, four engine counts and name. A "places" line has the id, and then pairs of a
 * start and a size.
 */
static const struct {
	const char *name;
	unsigned pci_id;
	const char *profiles;
} models[] = {
	{ "NVIDIA A30", 0x20b710de,
	  "profile 0 0 14 1 4 14 5952 0 0 0 0 1g.6gb\nplaces 0 14 0 1 1 1 2 1 3 1\n"
	  "profile 0 1 5 2 2 28 11968 2 0 0 0 2g.12gb\nplaces 0 5 0 2 2 2\n"
	  "profile 0 3 0 4 1 56 24000 4 0 1 1 4g.24gb\nplaces 0 0 0 4\n"
	  "profile 0 7 21 1 1 14 5952 1 0 1 1 1g.6gb+me\nplaces 0 21 0 1 1 1 2 1 3 1\n"
	  "profile 0 8 6 2 1 28 11968 2 0 1 1 2g.12gb+me\nplaces 0 6 0 2 2 2\n" },
	{ "NVIDIA A100-SXM4-40GB", 0x20b010de,
	  "profile 0 0 19 1 7 14 4864 0 0 0 0 1g.5gb\nplaces 0 19 0 1 1 1 2 1 3 1 4 1 5 1 6 1\n"
	  "profile 0 1 14 2 3 28 9856 1 0 0 0 2g.10gb\nplaces 0 14 0 2 2 2 4 2\n"
	  "profile 0 2 9 3 2 42 19968 2 0 0 0 3g.20gb\nplaces 0 9 0 4 4 4\n"
	  "profile 0 3 5 4 1 56 19968 2 0 0 0 4g.20gb\nplaces 0 5 0 4\n"
	  "profile 0 4 0 7 1 98 40192 5 0 1 1 7g.40gb\nplaces 0 0 0 8\n"
	  "profile 0 7 20 1 1 14 4864 1 0 1 1 1g.5gb+me\nplaces 0 20 0 1 1 1 2 1 3 1 4 1 5 1 6 1\n"
	  "profile 0 9 15 1 4 14 9856 1 0 0 0 1g.10gb\nplaces 0 15 0 2 2 2 4 2 6 2\n" },
};

void builtin_answer_mig(struct text *answer, const char *model)
{
	for (size_t i = 0; i < ARRAY_SIZE(models); i++) {
		if (equal(models[i].name, model)) {
			text_printf(answer, "model 0 %u 0\nmig 0 0 0\n%slayout 0 read\n", models[i].pci_id,
				    models[i].profiles);
			return;
		}
	}
	text_add(answer, "mig 3\n");
}
