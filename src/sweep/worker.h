/*
 * A sweep's keeper: a process that leases, starts, watches and records one task after another. It has a
 * session of its own, so a task runs on and is recorded whatever becomes of the sweep or its terminal.
 */
#pragma once

#include <stdatomic.h>

#include "job/job.h"
#include "job/journal.h"
#include "job/logs.h"
#include "sweep/task.h"

/* What all the workers of a sweep have in common. Each gets its copy by fork. */
struct workshop {
	struct context *context;
	struct logs *logs;
	struct inheritance inheritance;
	const char *setup;
	nanos linger;
	pid_t sweep;    /* or its agent */
	bool is_remote; /* the sweep does the recording, so a task is ended if that cannot be told */
	/* Nothing new may start. It is shared memory, since a device changes hands faster than an order
	 * travels. */
	atomic_bool *closed;
};

int workshop_open(struct workshop *workshop, struct error *error);
void workshop_close(struct workshop *workshop);

enum order_kind {
	ORDER_TASK,
	ORDER_WITHDRAW, /* from the queue; a task that has started is left alone */
	ORDER_END,      /* withdraw, or end the task */
	ORDER_ABANDON,  /* the same, but it does not cut short a grace period that has begun */
	ORDER_SIGNAL,
};

/* For a task it is followed by the line, a NUL, and then the words if there are any. */
struct order {
	enum order_kind kind;
	int signal;
	uint32_t task;
	uint32_t attempt;
	bool halts;          /* the sweep, should it fail */
	size_t journal_room; /* what the results of all running tasks will take */
	struct terms terms;
	struct bitset preferred; /* the candidates to try first */
};

/* A task gives any WAITING, then STARTED and FINISHED; or ends its news early with WITHDRAWN or REFUSED. */
enum news_kind {
	NEWS_REMARK,
	NEWS_WAITING,
	NEWS_STARTED,
	NEWS_FINISHED,
	NEWS_WITHDRAWN,
	NEWS_REFUSED, /* it could not be started, and nor will any other be */
	NEWS_CROWDED, /* from an agent, which could not start one more worker */
};

struct news {
	enum news_kind kind;
	struct status status;
	bool unrecorded; /* the journal could not take the result; the worker stays to keep trying */
	nanos time;      /* of the start or the end, by the calendar */
	struct bitset devices;
	char text[1024]; /* sent only up to its NUL */
};

/*
 * Forks a worker, which serves orders until the sweep is gone. It first calls `forget` to close what it must
 * not keep. Returns its socket, or -1.
 */
int worker_start(const struct workshop *workshop, void (*forget)(void *origin), void *origin, pid_t *pid);
