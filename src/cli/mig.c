/* allot mig */
#include "show/mig.h"

#include "base/escape.h"
#include "base/spelling.h"
#include "cli/commands.h"
#include "lease/holders.h"
#include "mig/apply.h"

/* What every verb starts from. */
struct scene {
	const struct settings *settings;
	struct context context;
	struct mig_cards cards;
	struct bitset chosen;
};

static void scene_close(struct scene *scene)
{
	mig_cards_free(&scene->cards);
	context_close(&scene->context);
}

static int scene_open(struct scene *scene, struct error *error)
{
	if (discover_context(&scene->context, scene->settings, WITH_DRIVERLESS, error) < 0 ||
	    holders_read(&scene->context, error) < 0 ||
	    mig_cards_read(&scene->cards, &scene->context, error) < 0)
		return -1;
	say_if_simulated(&scene->context, NULL);
	if (scene->cards.count == 0)
		return fail(error, ERROR_SYSTEM,
			    "to try it on a simulated one: allot mig profiles --machine a30",
			    "there is no card here that could have MIG");
	return mig_cards_choose(&scene->cards, &scene->context, scene->settings->request.devices,
				&scene->chosen, error);
}

static int list_profiles(struct scene *scene)
{
	struct screen screen = screen_of(STDOUT_FILENO);
	SCOPED_TEXT out = { 0 };

	FOR_EACH_BIT (c, &scene->chosen) {
		text_separate(&out, "\n");
		mig_show_profiles(&out, &screen, &scene->cards.items[c], c);
	}
	return print_result(&out);
}

static int show(struct scene *scene)
{
	struct screen screen = screen_of(STDOUT_FILENO);
	SCOPED_TEXT out = { 0 };

	FOR_EACH_BIT (c, &scene->chosen) {
		const struct mig_card *card = &scene->cards.items[c];

		if (scene->settings->yaml && !mig_layout_is_known(card)) {
			log_message("GPU %d: %s", c, card->trouble);
			return EXIT_FAILURE;
		}
		if (!scene->settings->yaml) {
			text_separate(&out, "\n");
			mig_show_layout(&out, &screen, &scene->context, card, c);
		}
	}
	if (scene->settings->yaml)
		mig_config_write(&out, &scene->cards, &scene->chosen);
	return print_result(&out);
}

static void print_for_card(size_t index, const struct text *sentence)
{
	SCOPED_TEXT line = { 0 };

	text_printf(&line, "GPU %zu: ", index);
	escape_terminal(&line, text_string(sentence));
	text_add_char(&line, '\n');
	/* A closed stdout is no reason to leave a card half changed. */
	text_write(&line, STDOUT_FILENO);
}

static void announce(const struct mig_change *change, struct mig_step step, bool undoing)
{
	SCOPED_TEXT sentence = { 0 };

	text_add(&sentence, undoing ? "undoing: " : "");
	mig_describe_step(&sentence, &change->card, step);
	print_for_card(change->index, &sentence);
}

static void skip_failed_cards(const struct mig_cards *cards, struct mig_order *orders)
{
	bool any_sound = false;

	for (size_t c = 0; c < cards->count; c++)
		any_sound |= orders[c].given && !cards->items[c].trouble[0];
	for (size_t c = 0; any_sound && c < cards->count; c++) {
		if (orders[c].given && cards->items[c].trouble[0]) {
			log_message("GPU %zu is left out: %s", c, cards->items[c].trouble);
			orders[c].given = false;
		}
	}
}

static int read_orders(const struct scene *scene, struct mig_order *orders, struct error *error)
{
	const struct settings *settings = scene->settings;
	struct mig_order order = { .given = true,
				   .optional = equal(settings->request.devices ?: "", "all"),
				   .wish.enabled = equal(settings->operands[0], "apply") };

	for (char **word = settings->operands + 1; *word; word++)
		if (mig_wish_parse(&order.wish, *word, error) < 0)
			return -1;
	for (size_t c = 0; !settings->file && c < scene->cards.count; c++)
		orders[c] = order;
	if (settings->file &&
	    mig_config_read(settings->file, settings->config, &scene->cards, orders, error) < 0)
		return -1;
	for (size_t c = 0; c < scene->cards.count; c++)
		orders[c].given &= bitset_has(&scene->chosen, c);
	if (settings->skip_failed)
		skip_failed_cards(&scene->cards, orders);
	return 0;
}

static int tell_outcome(const struct mig_changes *changes, bool dry_run)
{
	int status = EXIT_SUCCESS;

	for (size_t i = 0; i < changes->count; i++) {
		const struct mig_change *change = &changes->items[i];
		SCOPED_TEXT sentence = { 0 };

		if (change->awaits_reset) {
			log_message("GPU %zu (%s): the change of MIG mode is pending; %s", change->index,
				    change->card.pci.text, change->awaits_reset);
			status = EXIT_GAVE_UP;
		} else if (change->plans_later && dry_run) {
			log_message(
				"GPU %zu: its driver tells the profiles only while MIG is on, so the rest is "
				"planned then",
				change->index);
		} else if (!mig_change_is_needed(change)) {
			text_add(&sentence, "nothing to change: ");
			mig_describe_layout(&sentence, &change->card, &change->card.layout);
			print_for_card(change->index, &sentence);
		}
	}
	return status;
}

static bool any_enables(const struct mig_order *orders, size_t count)
{
	while (count > 0 && !(orders[count - 1].given && orders[count - 1].wish.enabled))
		count--;
	return count > 0;
}

static int change(struct scene *scene)
{
	const struct settings *settings = scene->settings;
	SCOPED_MEMORY struct mig_order *orders = calloc(scene->cards.count, sizeof *orders);
	SCOPED_MIG_CHANGES changes = { .announce = announce };
	struct error error;

	if (!orders) {
		fail_memory(&error);
		return report_error(&error);
	}
	if (read_orders(scene, orders, &error) < 0 ||
	    mig_changes_plan(&changes, &scene->cards, orders, settings->file, &error) < 0) {
		log_error(&error);
		return error.code == ERROR_INPUT ? EXIT_USAGE : EXIT_FAILURE;
	}
	if (changes.count == 0) {
		bool in_vain = any_enables(orders, scene->cards.count);

		log_message(in_vain || !settings->file
				    ? "none of these cards has MIG"
				    : "the file names no layout for these cards, so nothing changes");
		return in_vain ? EXIT_FAILURE : EXIT_SUCCESS;
	}
	signal(SIGPIPE, SIG_IGN);
	if (settings->dry_run) {
		mig_changes_rehearse(&changes);
	} else if (machine_is_recording(&scene->context.machine)) {
		log_message(
			"a built-in or recorded machine cannot be changed; add --dry-run to see the plan");
		return EXIT_USAGE;
	} else if (mig_changes_apply(&changes, &scene->context, &error) < 0) {
		log_error(&error);
		return EXIT_FAILURE;
	}
	return tell_outcome(&changes, settings->dry_run);
}

static const struct verb {
	const char *name;
	int (*run)(struct scene *scene);
} verbs[] = { { "profiles", list_profiles }, { "show", show }, { "apply", change }, { "off", change } };

static int check_usage(const struct verb *verb, const struct settings *settings, struct error *error)
{
	bool is_apply = equal(verb->name, "apply");
	const char *misplaced = settings->yaml && verb->run != show            ? "--yaml"
				: settings->dry_run && verb->run != change     ? "--dry-run"
				: settings->skip_failed && verb->run != change ? "--skip-failed"
				: settings->file && !is_apply                  ? "--file"
				: !is_apply || settings->file                  ? settings->operands[1]
									       : NULL;

	if (misplaced)
		return fail(error, ERROR_INPUT, "see 'allot mig --help'", "'%s' does not go with 'mig %s%s'",
			    misplaced, verb->name, settings->file && is_apply ? " -f" : "");
	if (settings->config && !settings->file)
		return fail(error, ERROR_INPUT, "add -f FILE", "-c chooses among a file's configurations");
	if (is_apply && !settings->file && !settings->operands[1])
		return fail(error, ERROR_INPUT, "as in: allot mig apply --device 0 3g.20gb 1g.5gb:max",
			    "apply needs profiles, or -f FILE");
	if (verb->run == change && !settings->file && !settings->request.devices)
		return fail(error, ERROR_INPUT, "add --device 0, or --device all",
			    "'mig %s' changes cards, so it must be told which", verb->name);
	return 0;
}

int command_mig(const struct settings *settings)
{
	SCOPED(scene_close) struct scene scene = { .settings = settings, .context = NO_CONTEXT };
	struct spelling spelling = { .word = settings->operands[0] };
	struct error error;

	if (!spelling.word) {
		log_message("mig needs one of profiles, show, apply and off; see 'allot mig --help'");
		return EXIT_USAGE;
	}
	for (const struct verb *verb = verbs; verb < verbs + ARRAY_SIZE(verbs); verb++)
		if (spelling_offer(&spelling, verb->name))
			return check_usage(verb, settings, &error) < 0 || scene_open(&scene, &error) < 0
				       ? report_error(&error)
				       : verb->run(&scene);
	spelling_fail(&spelling, "mig command", &error);
	return report_error(&error);
}
