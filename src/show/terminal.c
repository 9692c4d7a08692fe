#include "show/terminal.h"

#include <fcntl.h>
#include <poll.h>

#include "job/signals.h"

#define HOME "\033[H"
#define CLEAR_TO_LINE_END "\033[K"
#define CLEAR_BELOW "\033[J"
/* The second screen, with no cursor; and back. */
#define ENTER_FULL_SCREEN "\033[?1049h\033[?25l"
#define LEAVE_FULL_SCREEN "\033[?25h\033[?1049l"

static void say(const char *string)
{
	text_write(&(struct text){ .data = (char *)string, .length = strlen(string) }, STDOUT_FILENO);
}

/* In the background, the kernel stops a program that changes the modes. Only a full screen is worth that. */
static void take(struct terminal *terminal)
{
	if (terminal->keys < 0 || (!terminal->is_full_screen && tcgetpgrp(terminal->keys) != getpgrp()))
		return;
	tcdrain(terminal->keys);
	if (!terminal->is_taken && tcgetattr(terminal->keys, &terminal->modes) < 0)
		return;

	struct termios modes = terminal->modes;

	modes.c_lflag &= ~(ICANON | ECHO);
	modes.c_cc[VMIN] = 1;
	modes.c_cc[VTIME] = 0;
	tcsetattr(terminal->keys, TCSANOW, &modes);
	if (terminal->is_full_screen && !terminal->is_taken)
		say(ENTER_FULL_SCREEN);
	terminal->is_taken = true;
}

static void give_back(struct terminal *terminal)
{
	if (!terminal->is_taken)
		return;
	if (terminal->is_full_screen)
		say(LEAVE_FULL_SCREEN);
	tcsetattr(terminal->keys, TCSANOW, &terminal->modes);
	terminal->is_taken = false;
}

void terminal_open(struct terminal *terminal, bool is_full_screen)
{
	static const int taken[] = { SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
				     SIGUSR2, SIGALRM, SIGTSTP, SIGCONT, SIGWINCH };
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(taken); i++)
		if (!signal_is_ignored(taken[i]))
			sigaddset(&set, taken[i]);
	*terminal = (struct terminal){ is_full_screen,
				       isatty(STDIN_FILENO) ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : -1,
				       .signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK) };
	if (terminal->signals >= 0)
		sigprocmask(SIG_BLOCK, &set, NULL);
	take(terminal);
}

void terminal_close(struct terminal *terminal)
{
	give_back(terminal);
	close_fd(&terminal->keys);
	close_fd(&terminal->signals);
	text_free(&terminal->typed);
}

static void take_signal(struct terminal *terminal, int number)
{
	if (number == SIGWINCH)
		return;
	if (number != SIGCONT) {
		give_back(terminal);
		if (number != SIGTSTP)
			die_by_signal(number);
		stop_prepare(number);
		stop_now(number);
	}
	take(terminal);
}

/* Arrows and the like come as ESC, then [ or O, any digits, and a last character. */
static int take_key(struct text *typed)
{
	static const struct {
		const char *rest;
		enum key key;
	} sequences[] = { { "A", KEY_UP },         { "B", KEY_DOWN }, { "5~", KEY_PAGE_UP },
			  { "6~", KEY_PAGE_DOWN }, { "H", KEY_HOME }, { "1~", KEY_HOME },
			  { "F", KEY_END },        { "4~", KEY_END } };
	const char *at = typed->data;
	int key = *at == '\033' ? KEY_ESCAPE : (unsigned char)*at;
	size_t length = 1;

	if (key == KEY_ESCAPE && (at[1] == '[' || at[1] == 'O')) {
		length = MIN(3 + strspn(at + 2, "0123456789;"), typed->length);
		key = KEY_REDRAW;
		for (size_t i = 0; i < ARRAY_SIZE(sequences); i++)
			if (after_prefix(at + 2, sequences[i].rest))
				key = sequences[i].key;
	}
	text_drop_front(typed, length);
	return key;
}

int terminal_next_key(struct terminal *terminal, nanos deadline)
{
	struct pollfd sources[] = { { .fd = terminal->signals, .events = POLLIN },
				    { .fd = terminal->is_taken ? terminal->keys : -1, .events = POLLIN } };
	struct signalfd_siginfo signal;

	if (terminal->typed.length > 0)
		return take_key(&terminal->typed);
	if (poll(sources, ARRAY_SIZE(sources), poll_timeout(deadline)) <= 0)
		return KEY_NONE;
	if (signals_read(terminal->signals, &signal)) {
		take_signal(terminal, (int)signal.ssi_signo);
		return KEY_REDRAW;
	}
	if (!sources[1].revents)
		return KEY_REDRAW;
	return text_read_some(&terminal->typed, terminal->keys) > 0 ? take_key(&terminal->typed)
								    : KEY_HANG_UP;
}

int terminal_draw(const struct screen *screen, const char *picture)
{
	SCOPED_TEXT out = { 0 };
	bool is_at_edge = false;

	text_add(&out, HOME);
	for (size_t row = 1; *picture && row <= screen->rows; row++) {
		/*
		 * After a full line the cursor is still on its last character, which clearing would take
		 * away.
		 */
		is_at_edge = display_add_clipped(&out, picture, screen->columns, true) == screen->columns;
		text_add(&out, is_at_edge ? "" : CLEAR_TO_LINE_END);
		picture = strchrnul(picture, '\n');
		if (*picture && row < screen->rows) {
			text_add_char(&out, *picture++);
			is_at_edge = false;
		}
	}
	text_add(&out, is_at_edge ? "" : CLEAR_BELOW);
	return text_write(&out, STDOUT_FILENO);
}
