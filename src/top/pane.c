#include "top/pane.h"

struct line *pane_add(struct pane *pane, uint64_t key)
{
	struct line *line = APPEND(pane->lines, pane->count);

	if (line)
		*line = (struct line){ .key = key };
	return line;
}

void pane_clear(struct pane *pane)
{
	for (size_t i = 0; i < pane->count; i++) {
		text_free(&pane->lines[i].text);
		text_free(&pane->lines[i].detail);
	}
	free(MOVE(pane->lines));
	pane->count = 0;
}

const struct line *pane_selected(const struct pane *pane)
{
	return pane->cursor < pane->count && pane->lines[pane->cursor].key ? &pane->lines[pane->cursor]
									   : NULL;
}

bool pane_move(struct pane *pane, long lines)
{
	long step = lines < 0 ? -1 : 1;
	size_t start = pane->cursor;

	for (size_t at = start + step; lines != 0 && at < pane->count; at += step) {
		if (pane->lines[at].key == 0)
			continue;
		pane->cursor = at;
		pane->key = pane->lines[at].key;
		lines -= step;
	}
	return pane->cursor != start;
}

void pane_find_selection(struct pane *pane)
{
	for (size_t i = 0; pane->key && i < pane->count; i++)
		if (pane->lines[i].key == pane->key)
			pane->cursor = i;
	pane->cursor = MIN(pane->cursor, MAX(pane->count, 1) - 1);
	if (pane_selected(pane) || pane_move(pane, 1) || pane_move(pane, -1))
		pane->key = pane->lines[pane->cursor].key;
}

void pane_scroll(struct pane *pane, size_t rows)
{
	/* The line above the selected one may be its heading. */
	size_t top = pane->cursor - (pane->cursor > 0 && rows > 1);

	pane->first = MIN(MIN(pane->first, top), pane->count - MIN(pane->count, rows));
	if (pane->cursor >= pane->first + rows)
		pane->first = pane->cursor + 1 - MAX(rows, 1);
}

static void draw_selected(struct text *out, const struct screen *screen, const struct line *line)
{
	SCOPED_TEXT plain = { 0 };

	text_add_char(&plain, '>');
	text_repeat(
		&plain, " ",
		screen->columns - 1 -
			display_add_clipped(&plain, text_string(&line->text), screen->columns - 1, false));
	screen_add_styled(screen, out, STYLE_REVERSE, text_string(&plain));
}

void pane_draw(struct text *out, const struct screen *screen, const struct pane *pane, size_t rows,
	       bool has_focus)
{
	for (size_t i = pane->first; i < pane->first + rows; i++) {
		if (has_focus && i == pane->cursor && pane_selected(pane))
			draw_selected(out, screen, &pane->lines[i]);
		else if (i < pane->count)
			text_printf(out, " %s", text_string(&pane->lines[i].text));
		text_add_char(out, '\n');
	}
}
