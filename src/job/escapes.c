#include "job/escapes.h"

#include "base/util.h"

#define WORD_BREAKS " \t\n'\";&|()"

static const struct escape {
	const char *program;
	const char *verbs; /* one of these must follow, each between blanks; NULL if none need */
	const char *cure;  /* a sign that the recipe has been followed, or NULL */
	const char *log_message;
} escapes[] = {
	{ "docker", " -d --detach -dit -itd ", NULL,
	  "a detached container outlives this command, and so its lease. Leave out -d, and put allot itself "
	  "in "
	  "the background" },
	{ "docker", " run start exec up ", "ALLOT_DEVICES",
	  "docker's containers are its daemon's children: they get neither the lease nor its variables. "
	  "Stay in the foreground, and pass the devices: "
	  "sh -c 'docker run --rm --gpus \"\\\"device=$ALLOT_DEVICES\\\"\" IMAGE'" },
	{ "tmux", " new new-session new-window neww split-window send-keys ", " -L",
	  "a tmux server that is already running starts this outside the lease. Put allot inside: "
	  "tmux new 'allot run -- COMMAND'" },
	{ "systemd-run", NULL, "--scope", "systemd starts this outside the lease. Use systemd-run --scope" },
	{ "sbatch", NULL, "allot ",
	  "Slurm starts this job outside the lease. Put allot inside the batch script" },
};

/* Whether the word is the program, with or without a folder before it. */
static bool is_program(const char *word, size_t length, const char *program)
{
	const char *slash = memrchr(word, '/', length);
	const char *name = slash ? slash + 1 : word;

	return after_prefix(name, program) == word + length;
}

static bool has_verb(const char *rest, const char *verbs)
{
	for (size_t length; *(rest += strspn(rest, WORD_BREAKS)); rest += length) {
		length = strcspn(rest, WORD_BREAKS);
		for (const char *verb = verbs + 1; *verb; verb += strcspn(verb, " ") + 1)
			if (strcspn(verb, " ") == length && strncmp(verb, rest, length) == 0)
				return true;
	}
	return false;
}

const char *escape_warning(const char *command_line)
{
	const char *word = command_line;

	for (size_t length; *(word += strspn(word, WORD_BREAKS)); word += length) {
		length = strcspn(word, WORD_BREAKS);
		for (const struct escape *escape = escapes; escape < escapes + ARRAY_SIZE(escapes); escape++)
			if (is_program(word, length, escape->program) &&
			    (!escape->verbs || has_verb(word + length, escape->verbs)) &&
			    !(escape->cure && strstr(command_line, escape->cure)))
				return escape->log_message;
	}
	return NULL;
}
