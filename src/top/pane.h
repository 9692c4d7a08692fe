/* A part of the screen that scrolls, and in which one line is selected. */
#pragma once

#include "base/screen.h"

struct line {
	struct text text;   /* printable, and perhaps styled */
	struct text detail; /* what the bottom of the screen says while it is selected */
	uint64_t key;       /* the same from one picture to the next; 0 for a heading */
};

/* Empty when zeroed. */
struct pane {
	struct line *lines;
	size_t count;
	size_t first; /* of the lines that are on the screen */
	size_t cursor;
	uint64_t key; /* of the selected line */
};

/* NULL if memory ran out. */
struct line *pane_add(struct pane *pane, uint64_t key);
/* Drops the lines, and remembers the selection. */
void pane_clear(struct pane *pane);
/* Once the lines are there: finds the selected one again, or else takes its neighbour. */
void pane_find_selection(struct pane *pane);
/* NULL if no line can be selected. */
const struct line *pane_selected(const struct pane *pane);
/* Moves up to that many lines, and returns whether it moved at all. */
bool pane_move(struct pane *pane, long lines);
/* Scrolls so that the selection is among that many rows. */
void pane_scroll(struct pane *pane, size_t rows);
/* Adds exactly that many rows. */
void pane_draw(struct text *out, const struct screen *screen, const struct pane *pane, size_t rows,
	       bool has_focus);
