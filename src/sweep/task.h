/* One command of a sweep, and the terms on which it runs. */
#pragma once

#include "policy/request.h"

#define MAX_TASKS 10000000
#define LONGEST_LINE (100 * KIB)

/* The command line's options, with the last #allot line's on top. Holds no pointer, so it can be sent. */
struct terms {
	struct request request;
	struct bitset candidates;
	unsigned count; /* of devices */
	bool takes_all; /* of the candidates on its node, of which `count` is then the most */
	nanos wait;
	nanos timeout;
	nanos grace;
	unsigned retries;
	bool bind_near;
	enum id_style ids;
};

/* As a source gives it. It is valid until the source is asked for the next. */
struct task_text {
	const char *line;         /* what the task is known by: a line of the list, or its arguments quoted */
	const struct text *words; /* its arguments, each ending with a NUL; NULL for a shell's line */
	const struct terms *terms;
	const char *directive; /* the #allot line before it, if it is the first task after one; else NULL */
};

enum next {
	NEXT_FAILED = -1,
	NEXT_END,
	NEXT_READY,
	NEXT_NOT_YET, /* poll the descriptor */
};

/* Where tasks come from: a list, or combinations of values. */
struct source {
	enum next (*next)(struct source *source, struct task_text *task, struct error *error);
	/* NULL for a pipe, which can be read only once, and so cannot be checked beforehand. */
	void (*rewind)(struct source *source);
	void (*close)(struct source *source);
	int fd;               /* or -1 */
	struct text identity; /* by which a resume finds its folder */
	char title[48];       /* after which its folder is named */
};

static inline void source_close(struct source **source)
{
	if (*source) {
		text_free(&(*source)->identity);
		(*source)->close(*source);
	}
}
