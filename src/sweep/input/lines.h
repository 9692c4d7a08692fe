/* The lines of a text file, however it was saved: UTF-8 or UTF-16, any line ends, a BOM or none. */
#pragma once

#include "sweep/input/source.h"

enum encoding {
	ENCODING_UNDECIDED,
	ENCODING_BYTES,
	ENCODING_UTF16_LE,
	ENCODING_UTF16_BE,
};

struct lines {
	int fd;
	bool never_blocks; /* give NEXT_NOT_YET rather than wait for more */
	size_t number;     /* of the line last returned, or of the one that was refused */

	enum encoding encoding;
	struct text undecoded;
	struct text decoded;
	size_t consumed;
	bool after_return; /* a line feed now would belong to the line before */
	bool ended;
};

/*
 * Gives the next line, without its line ending. The caller may modify it, and it is valid until the next
 * call.
 */
enum next lines_next(struct lines *lines, char **line, struct error *error);
void lines_rewind(struct lines *lines);
void lines_free(struct lines *lines);

/* If the line is not UTF-8, converts it from Windows-1252 into `out`, and returns true. */
bool recode_legacy_line(struct text *out, const char *line);
