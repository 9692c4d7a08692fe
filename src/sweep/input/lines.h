/* The lines of a text file, with any line ends. Its bytes are kept, unless a BOM says that it is UTF-16. */
#pragma once

#include <iconv.h>

#include "sweep/input/source.h"

#define BLANKS " \t\f\v"

struct lines {
	int fd;
	const char *name;  /* for the warning that it is not UTF-8 */
	bool never_blocks; /* give NEXT_NOT_YET rather than wait for more */
	size_t number;     /* of the line last returned, or of the one that was refused */

	bool has_warned;
	bool has_begun;
	iconv_t utf16; /* or NULL */
	struct text undecoded;
	struct text decoded;
	size_t consumed;
	bool after_return; /* a line feed now would belong to the line before */
	bool ended;
};

/* Gives the next line, without its end. The caller may modify it, and it is valid until the next call. */
enum next lines_next(struct lines *lines, char **line, struct error *error);
void lines_rewind(struct lines *lines);
void lines_free(struct lines *lines);

static inline const char *input_name(const char *path)
{
	return equal(path, "-") ? "stdin" : path;
}

static inline size_t without_last_blanks(const char *line, size_t length)
{
	while (length > 0 && strchr(BLANKS, line[length - 1]))
		length--;
	return length;
}
