#include "base/abridge.h"

#include "base/screen.h"

#define SEPARATORS " /=,_-"
#define MOST_PIECES 128
#define NAMING_WORDS 2 /* as in "python train.py" */

/* Pieces are left out in this order. */
enum worth {
	WORTH_NOTHING,
	WORTH_LEADING_UP, /* such as the option before a value that differs */
	WORTH_NAMING,
	WORTH_DIFFERING,
};

/* A word or a part of one, with the separator after it. */
struct piece {
	const char *start;
	size_t length;
	enum worth worth;
	bool is_left_out;
};

static size_t piece_length(const char *at)
{
	size_t dashes = strspn(at, "-");
	size_t length = dashes + strcspn(at + dashes, SEPARATORS);

	return length + (at[length] != '\0');
}

static size_t split(struct piece *pieces, const char *line)
{
	size_t count = 0;

	for (size_t words = 0; *line; count++) {
		size_t length = count + 1 < MOST_PIECES ? piece_length(line) : strlen(line);

		pieces[count] = (struct piece){ line, length,
						words < NAMING_WORDS ? WORTH_NAMING : WORTH_NOTHING, false };
		line += length;
		words += line[-1] == ' ';
	}
	return count;
}

/* Returns how many pieces differ; 0 if it is the same line, or another program's. */
static size_t compare(struct piece *pieces, size_t count, const char *other, bool marks)
{
	size_t differing = 0;

	for (size_t i = 0; i < count; other += piece_length(other), i++) {
		if (piece_length(other) == pieces[i].length &&
		    memcmp(other, pieces[i].start, pieces[i].length) == 0)
			continue;
		if (i == 0)
			return 0;
		differing++;
		if (marks) {
			pieces[i].worth = WORTH_DIFFERING;
			pieces[i - 1].worth = MAX(pieces[i - 1].worth, WORTH_LEADING_UP);
		}
	}
	return differing;
}

/* Only the most similar lines count, since the rest are easy to tell apart. False if there are none. */
static bool mark_differences(struct piece *pieces, size_t piece_count, const char *const *others,
			     size_t count)
{
	size_t fewest = MOST_PIECES;

	for (size_t i = 0; i < count; i++)
		fewest = MIN(fewest, compare(pieces, piece_count, others[i], false) ?: MOST_PIECES);
	for (size_t i = 0; i < count; i++)
		if (compare(pieces, piece_count, others[i], false) <= fewest + 1)
			compare(pieces, piece_count, others[i], true);
	return fewest < MOST_PIECES;
}

static void join(struct text *out, const struct piece *pieces, size_t count)
{
	text_truncate(out, 0);
	for (size_t i = 0; i < count; i++) {
		if (!pieces[i].is_left_out)
			text_append(out, pieces[i].start, pieces[i].length);
		else if (i + 1 == count || !pieces[i + 1].is_left_out)
			text_add(out, i + 1 < count && pieces[i].start[pieces[i].length - 1] == ' ' ? "... "
												    : "...");
	}
}

void abridge(struct text *printable, size_t width, const char *const *others, size_t count)
{
	if (display_width(text_string(printable)) <= width)
		return;

	struct piece pieces[MOST_PIECES];
	size_t piece_count = split(pieces, text_string(printable));
	SCOPED_TEXT shorter = { 0 };
	bool any_differ = mark_differences(pieces, piece_count, others, count);

	join(&shorter, pieces, piece_count);
	for (enum worth worth = WORTH_NOTHING; any_differ && worth < WORTH_DIFFERING; worth++) {
		for (size_t i = piece_count; i-- > 0 && display_width(text_string(&shorter)) > width;) {
			pieces[i].is_left_out |= pieces[i].worth == worth;
			join(&shorter, pieces, piece_count);
		}
	}
	text_truncate(printable, 0);
	text_add(printable, text_string(&shorter));
	display_cut(printable, width);
}
