/* What can be typed for each placeholder. */
#include <ctype.h>

#include "machine/builtin.h"
#include "vendor/cuda/features.h"

#include "manuals.h"

const struct subcommand prelude = { .name = "", .place = IN_PRELUDE };

bool takes_command_line(const struct subcommand *command)
{
	return command->operands == OPERANDS_END_OPTIONS || command->operands == OPERANDS_EITHER;
}

static void add_word(struct offer *offer, const char *word)
{
	text_separate(&offer->words, " ");
	text_add(&offer->words, word);
}

static void add_alternative(struct offer *offer, const char *name, const struct subcommand *command)
{
	if (islower((unsigned char)*name)) {
		add_word(offer, name);
	} else if (equal(name, "FILE") || equal(name, "DIR")) {
		offer->kind = equal(name, "FILE") ? OFFER_FILES : OFFER_FOLDERS;
	} else if (equal(name, "ID") || equal(name, "ID,...")) {
		offer->has_jobs = true;
	} else if (equal(name, "MACHINE")) {
		for (const struct builtin_machine *machine = builtin_machines; machine->name; machine++)
			add_word(offer, machine->name);
	} else if (equal(name, "FEATURE")) {
		offer->kind = OFFER_LIST;
		FOR_EACH_FEATURE (feature)
			add_word(offer, feature->name);
	} else if (equal(name, "COLUMNS")) {
		offer->kind = OFFER_LIST;
		for (const char *const *column = command->columns; *column; column++)
			add_word(offer, *column);
	}
}

struct offer offer_for(const char *placeholder, const struct subcommand *command)
{
	SCOPED_MEMORY char *copy = placeholder ? strdup(placeholder) : NULL;
	struct offer offer = { .kind = OFFER_WORDS };

	for (char *rest = copy; rest;)
		add_alternative(&offer, strsep(&rest, "|"), command);
	return offer;
}

void offer_free(struct offer *offer)
{
	text_free(&offer->words);
}
