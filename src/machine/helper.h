/*
 * Vendor libraries hang, crash, print, and spoil fork. So they are only ever loaded in a helper: this same
 * executable, started with nothing but a socket, which answers one query. It exits then, unless it is
 * persistent: it then answers the same query again for each byte that it is sent.
 *
 * An answer is text: a paragraph about the library, then one for each card. Each line is
 * "KEY STATUS VALUES...", where STATUS is the library's own return code and only 0 is followed by values.
 * It is written line by line, so that a hang costs only what had not yet been said.
 */
#pragma once

#include "base/clock.h"
#include "base/text.h"

#define HELPER_FLAG "--driver-helper"
#define HELPER_FD 3
#define HELPER_LAST_LINE "end 0\n"

struct persistent_helper {
	char query[32];
	pid_t pid;
	int socket;
};

/* Helpers that stay, one for each query. Empty when zeroed. */
struct persistent_helpers {
	struct persistent_helper items[8];
	size_t count;
	pid_t owner; /* a forked child starts its own */
};

void persistent_helpers_stop(struct persistent_helpers *persistent_helpers);

/*
 * A helper that answers one query after another, so that they cost one start of the driver. It is sent each
 * as a line. An open driver may not see what others change, so a session is kept short. Closed when zeroed.
 */
struct session {
	struct persistent_helper helper;
	nanos opened_at; /* or 0 while it is closed */
};

#define HEARTBEAT_PERIOD (100 * MILLISECOND)

/*
 * Called as a query begins, and then every HEARTBEAT_PERIOD until the answer is there. If it returns false,
 * the query is given up with ECANCELED. `beat` may be NULL.
 */
struct heartbeat {
	bool (*beat)(void *data);
	void *data;
	int wake_fd; /* unless this is 0, the next call comes as soon as it is readable */
};

struct helper_call {
	const char *program;                           /* unless ALLOT_HELPER names another */
	struct persistent_helpers *persistent_helpers; /* or NULL */
	struct session *session;                       /* or NULL; persistent helpers go first */
	const char *server;                            /* the query that starts the session's helper */
	const char *query;
	const char *root; /* the folder that stands for "/" */
	char *const *environment;
	nanos timeout;
	void (*log)(const char *sentence);
	struct heartbeat heartbeat;
};

/* Returns as machine_ask does. A helper that outlasts the timeout is abandoned. */
int helper_ask(const struct helper_call *call, struct text *answer);

/* Waits for the helper of the call's session to close the driver. */
void helper_end_session(const struct helper_call *call);

/* The helper's own side: brackets a call of the function that answers. */
int helper_serve(void (*answer)(void), const char *query, const char *root);
/* Does the same in this process, for one thread at a time, and with no deadline. */
void helper_stand_in(void (*answer)(void), const struct helper_call *call, struct text *said);
/*
 * In a session's helper: ends the answer to the last query, and waits for the next. NULL at the session's
 * end.
 */
const char *helper_next_query(void);
bool helper_is_persistent(void);
/* What follows the first blank of the query. */
const char *helper_argument(void);
/* What to put before an absolute path, so that a sysroot is honoured. Empty on the real machine. */
const char *helper_root(void);
PRINTF_LIKE(3) void helper_say(const char *key, int status, const char *values, ...);
void helper_start_paragraph(void);
/* The lines between these go out together, and so wake the asker once. Call no driver in between. */
void helper_start_list(void);
void helper_end_list(void);

/* The values of the first successful line with this key, or NULL. For more, search on from the result. */
const char *answer_values(const char *paragraph, const char *key);
/* The status on the first line with this key, or ANSWER_SILENT. */
int answer_status(const char *paragraph, const char *key);

#define ANSWER_SILENT (-1)
