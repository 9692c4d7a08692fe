/* A terminal that shows a live picture and takes single keys. It is restored whenever the program stops. */
#pragma once

#include <termios.h>

#include "base/clock.h"
#include "base/screen.h"

/* Other keys are their own bytes. */
enum key {
	KEY_NONE = 256,
	KEY_REDRAW, /* the size has changed, or the program has been continued */
	KEY_HANG_UP,
	KEY_ESCAPE,
	KEY_UP,
	KEY_DOWN,
	KEY_PAGE_UP,
	KEY_PAGE_DOWN,
	KEY_HOME,
	KEY_END,
};

struct terminal {
	bool is_full_screen;
	int keys; /* a copy of stdin, or -1 if that is no terminal */
	int signals;
	bool is_taken;
	struct termios modes; /* as they were */
	struct text typed;    /* what has been read, and not yet returned */
};

#define NO_TERMINAL ((struct terminal){ .keys = -1, .signals = -1 })

void terminal_open(struct terminal *terminal, bool is_full_screen);
void terminal_close(struct terminal *terminal);
/* KEY_NONE once the deadline has passed. Signals take effect here, after the terminal has been put back. */
int terminal_next_key(struct terminal *terminal, nanos deadline);
/* Overwrites the last picture in place, which does not flicker as clearing would. No line wraps. */
int terminal_draw(const struct screen *screen, const char *picture);
