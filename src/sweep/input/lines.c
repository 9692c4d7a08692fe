#include "sweep/input/lines.h"

#include <poll.h>

#include "base/escape.h"

#define UTF8_BOM "\xef\xbb\xbf"
#define CHUNK (64 * KIB)

/* Commands are mostly ASCII, so UTF-16 without a BOM can be recognised by its zero bytes. */
static enum encoding guess_encoding(const unsigned char *start, size_t length)
{
	if (length < 2)
		return ENCODING_BYTES;
	if ((start[0] == 0xff && start[1] == 0xfe) || (start[0] && !start[1]))
		return ENCODING_UTF16_LE;
	if ((start[0] == 0xfe && start[1] == 0xff) || (!start[0] && start[1]))
		return ENCODING_UTF16_BE;
	return ENCODING_BYTES;
}

static uint32_t unit_at(const struct lines *lines, size_t at)
{
	const unsigned char *bytes = (const unsigned char *)lines->undecoded.data + at;

	return lines->encoding == ENCODING_UTF16_LE ? bytes[0] | bytes[1] << 8 : bytes[0] << 8 | bytes[1];
}

/* Returns how many bytes it used. Half a surrogate pair becomes a NUL, and so is refused as binary. */
static size_t decode_utf16(struct lines *lines)
{
	size_t length = lines->undecoded.length;
	size_t at = 0;

	for (; at + 2 <= length; at += 2) {
		uint32_t character = unit_at(lines, at);

		if ((character & 0xfc00) == 0xd800 && at + 4 > length)
			break;
		if ((character & 0xfc00) == 0xd800 && (unit_at(lines, at + 2) & 0xfc00) == 0xdc00) {
			at += 2;
			character = 0x10000 + ((character & 0x3ff) << 10 | (unit_at(lines, at) & 0x3ff));
		}
		utf8_add(&lines->decoded, (character & ~0x7ffU) == 0xd800 ? 0 : character);
	}
	if (lines->ended && at < length)
		text_add_char(&lines->decoded, '\0');
	return at;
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
	if (lines->encoding == ENCODING_UNDECIDED && undecoded->length < 2 && !lines->ended)
		return NEXT_READY;
	if (lines->encoding == ENCODING_UNDECIDED)
		lines->encoding = guess_encoding((const unsigned char *)undecoded->data, undecoded->length);
	text_drop_front(&lines->decoded, lines->consumed);
	lines->consumed = 0;
	if (lines->encoding == ENCODING_BYTES)
		text_append(&lines->decoded, undecoded->data, undecoded->length);
	text_drop_front(undecoded,
			lines->encoding == ENCODING_BYTES ? undecoded->length : decode_utf16(lines));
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
		return fail(error, ERROR_INPUT, "give a text file, one entry to a line",
			    "this is binary data");
	lines->after_return = start[length] == '\r';
	lines->consumed += MIN(length + 1, left);
	start[length] = '\0';
	/* A BOM is skipped on any line, since files that were joined with cat each bring their own. */
	*line = start + (after_prefix(start, UTF8_BOM) ? strlen(UTF8_BOM) : 0);
	return NEXT_READY;
}

enum next lines_next(struct lines *lines, char **line, struct error *error)
{
	enum next result;

	while ((result = cut_line(lines, line, error)) == NEXT_NOT_YET) {
		result = fill(lines, error);
		if (result == NEXT_FAILED || (result == NEXT_NOT_YET && lines->never_blocks))
			break;
	}
	return result;
}

void lines_free(struct lines *lines)
{
	text_free(&lines->undecoded);
	text_free(&lines->decoded);
}

void lines_rewind(struct lines *lines)
{
	lines_free(lines);
	lseek(lines->fd, 0, SEEK_SET);
	*lines = (struct lines){ .fd = lines->fd, .never_blocks = lines->never_blocks };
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

bool recode_legacy_line(struct text *out, const char *line)
{
	/* 0x80 to 0x9f. The rest is as in Latin-1, whose codes are Unicode's. */
	static const uint16_t specials[] = {
		0x20ac, 0x81,   0x201a, 0x192,  0x201e, 0x2026, 0x2020, 0x2021, 0x2c6,  0x2030, 0x160,
		0x2039, 0x152,  0x8d,   0x17d,  0x8f,   0x90,   0x2018, 0x2019, 0x201c, 0x201d, 0x2022,
		0x2013, 0x2014, 0x2dc,  0x2122, 0x161,  0x203a, 0x153,  0x9d,   0x17e,  0x178,
	};

	if (is_utf8(line))
		return false;
	for (const unsigned char *byte = (const unsigned char *)line; *byte; byte++)
		utf8_add(out, (*byte & 0xe0) == 0x80 ? specials[*byte - 0x80] : *byte);
	return true;
}
