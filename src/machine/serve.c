/* The code that runs in the helper process: it answers a query, line by line. */
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/fds.h"
#include "machine/helper.h"

static struct {
	const char *query;
	const char *root;
	struct text *said; /* NULL in a real helper, which writes to its socket */
	struct text unsent;
	bool is_listing;
} serving;

/* A line goes out at once, because the next call of the driver may never return. */
static void emit(const char *lines)
{
	text_add(serving.said ?: &serving.unsent, lines);
	if (serving.said || serving.is_listing)
		return;
	text_write(&serving.unsent, HELPER_FD);
	text_truncate(&serving.unsent, 0);
}

int helper_serve(void (*answer)(void), const char *query, const char *root)
{
	serving.query = query;
	serving.root = root;
	prctl(PR_SET_NAME, "allot-helper");
	fds_drop_stdio(); /* NVIDIA's stub library prints a banner */
	fds_close_others(&(int){ HELPER_FD }, 1);
	do {
		answer();
		emit("\n" HELPER_LAST_LINE);
	} while (recv(HELPER_FD, &(char){ 0 }, 1, 0) == 1);
	return EXIT_SUCCESS;
}

void helper_stand_in(void (*answer)(void), const struct helper_call *call, struct text *said)
{
	serving.query = call->query;
	serving.root = call->root;
	serving.said = said;
	answer();
	emit("\n" HELPER_LAST_LINE);
}

const char *helper_next_query(void)
{
	static char line[256];

	if (serving.query == line)
		emit("\n" HELPER_LAST_LINE);

	/* The caller sends a line in one piece, and then waits for the answer. */
	ssize_t length = recv(HELPER_FD, line, sizeof line, 0);

	if (length <= 0)
		return NULL;
	line[length - 1] = '\0';
	return serving.query = line;
}

bool helper_is_persistent(void)
{
	return !serving.said && recv(HELPER_FD, &(char){ 0 }, 1, MSG_PEEK | MSG_DONTWAIT) != 0;
}

const char *helper_argument(void)
{
	const char *blank = strchr(serving.query, ' ');

	return blank ? blank + 1 : "";
}

const char *helper_root(void)
{
	return serving.root;
}

void helper_say(const char *key, int status, const char *values, ...)
{
	SCOPED_TEXT line = { 0 };
	va_list args;

	text_printf(&line, "%s %d ", key, status);
	va_start(args, values);
	if (status == 0)
		text_vprintf(&line, values, args);
	va_end(args);
	for (size_t i = 0; i < line.length; i++)
		if (line.data[i] == '\n')
			line.data[i] = ' ';
	text_add_char(&line, '\n');
	emit(text_string(&line));
}

void helper_start_list(void)
{
	serving.is_listing = true;
}

void helper_end_list(void)
{
	serving.is_listing = false;
	emit("");
}

void helper_start_paragraph(void)
{
	emit("\n");
}
