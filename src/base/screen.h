/* Drawing on a terminal: its size, colours, bars, and the width of text. Off a terminal all is plain. */
#pragma once

#include "base/text.h"

enum style {
	STYLE_PLAIN,
	STYLE_BOLD,
	STYLE_DIM,
	STYLE_GOOD,
	STYLE_WARNING,
	STYLE_BAD,
	STYLE_COOL,
	STYLE_REVERSE,
};

struct screen {
	bool is_terminal;
	bool colour;
	bool unicode;
	size_t columns; /* SIZE_MAX off a terminal */
	size_t rows;
};

struct screen screen_of(int fd);
void screen_add_styled(const struct screen *screen, struct text *out, enum style style,
		       const char *printable);
/* A bar `width` cells wide, of which that fraction is filled. */
void screen_add_bar(const struct screen *screen, struct text *out, double fraction, size_t width);

/* How many terminal columns the text takes. */
size_t display_width(const char *printable);
/* Cuts printable text to fit, ending it with "..." if it did not. */
void display_cut(struct text *printable, size_t width);
/* Adds as much of the first line as fits, with its styles or without. Returns the width of that. */
size_t display_add_clipped(struct text *out, const char *styled, size_t width, bool with_styles);
