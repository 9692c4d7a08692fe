#include "sweep/input/lines.h"

#include <poll.h>

#include "base/escape.h"
#include "base/log.h"

#define UTF8_BOM "\xef\xbb\xbf"
#define CHUNK (64 * KIB)

static int begin(struct lines *lines, struct error *error)
{
	const char *start = text_string(&lines->undecoded);

	lines->has_begun = true;
	if (!after_prefix(start, "\xff\xfe") && !after_prefix(start, "\xfe\xff"))
		return 0;

	iconv_t utf16 = iconv_open("UTF-8", "UTF-16");

	if ((intptr_t)utf16 == -1)
		return fail_errno(error, "save it as UTF-8", "cannot read UTF-16");
	lines->utf16 = utf16;
	return 0;
}

/* Returns how many bytes it used. What is not UTF-16 becomes a NUL, and so is refused as binary. */
static size_t decode(struct lines *lines)
{
	char *from = lines->undecoded.data;
	size_t left = lines->undecoded.length;

	if (!lines->utf16 || left == 0) {
		text_append(&lines->decoded, from, left);
		return left;
	}

	char converted[2 * CHUNK];
	char *to = converted;
	bool has_rest = iconv(lines->utf16, &from, &left, &to, &(size_t){ sizeof converted }) == (size_t)-1;
	bool is_broken = has_rest && (errno == EILSEQ || lines->ended);

	text_append(&lines->decoded, converted, to - converted);
	if (is_broken)
		text_add_char(&lines->decoded, '\0');
	return lines->undecoded.length - left;
}

static enum next fill(struct lines *lines, struct error *error)
{
	struct pollfd input = { .fd = lines->fd, .events = POLLIN };
	struct text *undecoded = &lines->undecoded;
	char chunk[CHUNK];

	if (poll(&input, 1, lines->never_blocks ? 0 : -1) <= 0)
		return NEXT_NOT_YET;

	ssize_t got = TEMP_FAILURE_RETRY(read(lines->fd, chunk, sizeof chunk));

	if (got < 0)
		return errno == EAGAIN ? NEXT_NOT_YET : fail_errno(error, NULL, "cannot read it");
	lines->ended = got == 0;
	text_append(undecoded, chunk, got);
	if (!lines->has_begun && undecoded->length < 2 && !lines->ended)
		return NEXT_READY;
	if (!lines->has_begun && begin(lines, error) < 0)
		return NEXT_FAILED;
	text_drop_front(&lines->decoded, lines->consumed);
	lines->consumed = 0;
	text_drop_front(undecoded, decode(lines));
	return lines->decoded.failed || undecoded->failed ? fail_memory(error) : NEXT_READY;
}

/* NEXT_NOT_YET if no whole line has been decoded. */
static enum next cut_line(struct lines *lines, char **line, struct error *error)
{
	if (lines->after_return && lines->consumed < lines->decoded.length) {
		lines->consumed += lines->decoded.data[lines->consumed] == '\n';
		lines->after_return = false;
	}

	size_t left = lines->decoded.length - lines->consumed;

	if (left == 0)
		return lines->ended ? NEXT_END : NEXT_NOT_YET;

	char *start = lines->decoded.data + lines->consumed;
	size_t length = strcspn(start, "\r\n");

	if (length == left && !lines->ended && length <= LONGEST_LINE)
		return NEXT_NOT_YET;
	lines->number++;
	if (length > LONGEST_LINE)
		return fail(error, ERROR_INPUT, "put the command in a script",
			    "the line is longer than 100 KiB");
	if (length < left && start[length] == '\0')
		return fail(error, ERROR_INPUT, "save it as plain text, in UTF-8",
			    "this is binary data, or UTF-16 without a BOM");
	lines->after_return = start[length] == '\r';
	lines->consumed += MIN(length + 1, left);
	start[length] = '\0';
	/* A BOM is skipped on any line, since files that were joined with cat each bring their own. */
	*line = start + (after_prefix(start, UTF8_BOM) ? strlen(UTF8_BOM) : 0);
	return NEXT_READY;
}

static bool is_utf8(const char *line)
{
	while (*line) {
		if ((unsigned char)*line < 0x80)
			line++;
		else if (utf8_next(&line) < 0)
			return false;
	}
	return true;
}

enum next lines_next(struct lines *lines, char **line, struct error *error)
{
	enum next result;

	while ((result = cut_line(lines, line, error)) == NEXT_NOT_YET) {
		result = fill(lines, error);
		if (result == NEXT_FAILED || (result == NEXT_NOT_YET && lines->never_blocks))
			break;
	}
	if (result == NEXT_READY && !lines->has_warned && !is_utf8(*line)) {
		lines->has_warned = true;
		log_message("%s, line %zu: this is not UTF-8, and its bytes are passed on as they are",
			    lines->name, lines->number);
	}
	return result;
}

void lines_free(struct lines *lines)
{
	if (lines->utf16)
		iconv_close(MOVE(lines->utf16));
	text_free(&lines->undecoded);
	text_free(&lines->decoded);
}

void lines_rewind(struct lines *lines)
{
	lines_free(lines);
	lseek(lines->fd, 0, SEEK_SET);
	*lines = (struct lines){ .fd = lines->fd, .name = lines->name, .has_warned = lines->has_warned };
}
