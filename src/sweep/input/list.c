#include "sweep/input/list.h"

#include <fcntl.h>
#include <stdio.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/fds.h"
#include "base/log.h"
#include "base/screen.h"
#include "base/words.h"
#include "sweep/input/lines.h"
#include "sweep/input/validate.h"

#define DIRECTIVE "#allot"
#define BLANKS " \t\f\v"
#define LARGEST_COPY_IN_MEMORY (4 * MIB)

struct list {
	struct source source;
	const char *name;
	struct lines lines;
	struct group_reader reader;
	struct text directive; /* since the last task */
	bool gave_directive;
	struct text command;
	bool continues;
	size_t first_line;      /* of the command */
	size_t lines_warned_of; /* so that the second pass repeats nothing */
	bool warned_of_encoding;
	bool is_private; /* nobody can change it */
	bool validated;  /* by an earlier pass */
};

static struct list *list_of(struct source *source)
{
	return (struct list *)source;
}

static int read_group(struct list *list, const char *options, struct error *error)
{
	SCOPED_TEXT words = { 0 };

	if (!split_words(&words, options))
		return fail(error, ERROR_INPUT,
			    "it takes options alone, and the command goes on the next line",
			    "an " DIRECTIVE " line has an open quote or shell syntax");

	task_group_drop(&list->source.group);
	list->source.group = list->reader.read(list->reader.data, &words, error);
	return list->source.group ? 0 : -1;
}

static size_t without_last_blanks(const char *line, size_t length)
{
	while (length > 0 && strchr(BLANKS, line[length - 1]))
		length--;
	return length;
}

static bool ends_in_backslash(const char *line, size_t length)
{
	size_t backslashes = 0;

	while (backslashes < length && line[length - 1 - backslashes] == '\\')
		backslashes++;
	return backslashes % 2 == 1;
}

/* TOKEN_UNCLOSED if the line ends inside a quote; else TOKEN_END, which starts at any comment. */
static struct token last_token(const char *line)
{
	struct token token;

	do
		token = token_next(&line);
	while (token.kind != TOKEN_END && token.kind != TOKEN_UNCLOSED);
	return token;
}

static bool ends_in_comment(const char *line)
{
	struct token last = last_token(line);

	return last.kind == TOKEN_END && *last.start == '#';
}

/* Whether blanks at the start of the next line would separate two words, or be inside a quote. */
static bool indentation_matters(const struct text *command)
{
	return command->length > 0 && (!strchr(BLANKS, command->data[command->length - 1]) ||
				       last_token(command->data).kind == TOKEN_UNCLOSED);
}

/*
 * Adds a line to the command. Blanks after a backslash cannot be seen, so they do not keep it from
 * continuing.
 */
static void add_line(struct list *list, const char *line)
{
	struct text *command = &list->command;

	if (!recode_legacy_line(command, line)) {
		text_add(command, line);
	} else if (!list->warned_of_encoding) {
		list->warned_of_encoding = true;
		log_message("%s, line %zu: this is not UTF-8, and is read as Windows-1252", list->name,
			    list->lines.number);
	}

	size_t length = without_last_blanks(command->data, command->length);

	list->continues = ends_in_backslash(command->data, length) && !ends_in_comment(command->data);
	text_truncate(command, length - list->continues);
}

/* "# allot -g 2" may be a slip, or switched off on purpose as Slurm users do with "# SBATCH". */
static void warn_about_near_directive(struct list *list, const char *comment)
{
	const char *rest = after_prefix(comment + 1 + strspn(comment + 1, BLANKS), "allot");

	if (!rest || rest[strspn(rest, BLANKS ":")] != '-' || list->lines.number <= list->lines_warned_of)
		return;
	list->lines_warned_of = list->lines.number;
	log_message(
		"%s, line %zu: this is only a comment; for its options to count, start it with '" DIRECTIVE
		" '",
		list->name, list->lines.number);
}

/* NEXT_NOT_YET if the line completes no task. */
static enum next take_line(struct list *list, const char *line, struct error *error)
{
	const char *indented = line;

	line += strspn(line, BLANKS);
	if (list->continues) {
		add_line(list, indentation_matters(&list->command) ? indented : line);
	} else {
		list->first_line = list->lines.number;
		text_truncate(&list->command, 0);
		if (strncasecmp(line, DIRECTIVE, strlen(DIRECTIVE)) == 0 &&
		    strchr(BLANKS, line[strlen(DIRECTIVE)])) {
			text_truncate(&list->directive, 0);
			text_append(&list->directive, line, without_last_blanks(line, strlen(line)));
			return read_group(list, line + strlen(DIRECTIVE), error) < 0 ? NEXT_FAILED
										     : NEXT_NOT_YET;
		}
		if (*line == '#')
			warn_about_near_directive(list, line);
		else
			add_line(list, line);
	}
	if (list->command.length > LONGEST_LINE)
		return fail(error, ERROR_INPUT, "put the command in a script",
			    "the command is longer than 100 KiB");
	return list->continues || list->command.length == 0 ? NEXT_NOT_YET : NEXT_READY;
}

static enum next read_command(struct list *list, struct error *error)
{
	for (;;) {
		char *line;
		enum next result = lines_next(&list->lines, &line, error);

		if (result == NEXT_FAILED)
			list->first_line = list->lines.number;
		if (result == NEXT_END && list->continues)
			return fail(error, ERROR_INPUT, "finish the command, or remove the backslash",
				    "the last line ends with a backslash");
		if (result != NEXT_READY)
			return result;
		result = take_line(list, line, error);
		if (result != NEXT_NOT_YET)
			return result;
	}
}

static enum next next(struct source *source, struct task_text *task, struct error *error)
{
	struct list *list = list_of(source);

	if (list->gave_directive)
		text_truncate(&list->directive, 0);

	enum next result = read_command(list, error);

	list->gave_directive = result == NEXT_READY;
	if (result == NEXT_READY && !source->group && read_group(list, "", error) < 0)
		return NEXT_FAILED;
	if (result == NEXT_FAILED ||
	    (result == NEXT_READY && !list->validated && validate_line(list->command.data, error) < 0))
		return fail_within(error, "%s, line %zu", list->name, list->first_line);
	*task = (struct task_text){ .line = list->command.data,
				    .group = source->group,
				    .directive = list->directive.length ? list->directive.data : NULL };
	return result;
}

static void rewind_list(struct source *source)
{
	struct list *list = list_of(source);

	lines_rewind(&list->lines);
	text_truncate(&list->directive, 0);
	task_group_drop(&source->group);
	list->validated = list->is_private;
}

static void close_list(struct source *source)
{
	struct list *list = list_of(source);

	close_fd(&source->fd);
	lines_free(&list->lines);
	text_free(&list->directive);
	text_free(&list->command);
	free(list);
}

/* A sweep may take days, and its list be edited meanwhile. What runs must be what was checked. */
static int private_copy(int fd, off_t size)
{
	SCOPED_FD copy = size <= (off_t)LARGEST_COPY_IN_MEMORY ? memfd_create("allot-list", MFD_CLOEXEC)
							       : open(env_setting("TMPDIR") ?: "/tmp",
								      O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	off_t offset = lseek(fd, 0, SEEK_CUR);
	ssize_t copied = -1;

	while (copy >= 0 && (copied = sendfile(copy, fd, &offset, GIB)) > 0)
		continue;
	return copied == 0 && lseek(copy, 0, SEEK_SET) == 0 ? move_fd(&copy) : -1;
}

/* Relative where it can be, so that a project's folder may be moved between a sweep and its resume. */
static void name_after_file(struct source *source, const char *path)
{
	SCOPED_MEMORY char *absolute = realpath(path, NULL);
	SCOPED_MEMORY char *here = getcwd(NULL, 0);
	const char *below = absolute && here ? after_prefix(absolute, here) : NULL;
	const char *name = basename(path);

	text_add(&source->identity, below && *below == '/' ? below + 1 : absolute ?: path);
	snprintf(source->title, sizeof source->title, "%.*s", (int)strcspn(name, "."), name);
}

struct source *list_open(const char *path, struct group_reader reader, struct error *error)
{
	return list_open_copy(path, path, reader, error);
}

struct source *list_open_copy(const char *path, const char *copy_path, struct group_reader reader,
			      struct error *error)
{
	SCOPED_FD fd = fds_open_input(copy_path, error);
	struct list *list = fd < 0 ? NULL : calloc(1, sizeof *list);
	struct stat status;

	if (!list) {
		if (fd >= 0)
			fail_memory(error);
		return NULL;
	}

	bool is_file = fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
	int copy = is_file ? private_copy(fd, status.st_size) : -1;

	list->source = (struct source){ .next = next,
					.rewind = is_file ? rewind_list : NULL,
					.close = close_list,
					.fd = copy >= 0 ? copy : move_fd(&fd) };
	list->name = equal(path, "-") ? "stdin" : path;
	list->lines = (struct lines){ .fd = list->source.fd, .never_blocks = !is_file };
	list->reader = reader;
	list->is_private = copy >= 0;
	if (is_file && !equal(path, "-")) {
		name_after_file(&list->source, path);
	} else {
		text_add(&list->source.identity, "-");
		COPY(list->source.title, "stdin");
	}
	return &list->source;
}
