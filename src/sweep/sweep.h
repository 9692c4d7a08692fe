/* A sweep's state, shared by the files that deal out its tasks, follow them, and draw them. */
#pragma once

#include "sweep/health.h"
#include "sweep/history.h"
#include "sweep/node.h"
#include "sweep/summary.h"
#include "sweep/worker.h"

/* How long a request waits on one node before a node with room may have it. */
#define WAIT_BEFORE_MOVING (500 * MILLISECOND)

struct task {
	struct task *next;
	uint32_t number;
	uint32_t attempts; /* begun so far, those of earlier sweeps included */
	unsigned retries_used;
	unsigned nodes_lost; /* while it ran on them */
	struct status last_failure;
	bool inherited; /* its running attempt is a killed sweep's */
	struct terms terms;
	struct track track;
	size_t payload_size;
	char payload[]; /* its line and its words, as an order carries them */
};

/* What a sweep over several nodes needs beside them. */
struct cluster {
	struct wire errors; /* the stderr of every srun */
	struct directive *directives;
	size_t directive_count;
};

#define NO_CLUSTER ((struct cluster){ .errors = NO_WIRE })

/* Of an attempt that no worker of this sweep's reports on. */
struct late_result {
	uint32_t task;
	uint32_t attempt;
	struct status status;
};

enum phase {
	PHASE_DEALING,
	PHASE_DRAINING, /* nothing new starts */
	PHASE_ENDING,   /* running tasks are being ended */
};

struct sweep {
	/* What was asked for. */
	struct workshop workshop;
	struct source *source;
	size_t most_at_once; /* or 0 */
	bool halt;
	bool each;

	/* What earlier sweeps had done when this one began, and what their keepers have recorded since. */
	struct history history;
	struct journal_reader journal;
	struct late_result *late_results;
	size_t late_count;

	/* Tasks: read but not dealt, due for another attempt, and running with no worker of this sweep's. */
	uint64_t total; /* or UNKNOWN until a pipe has ended */
	uint64_t position;
	bool source_ended;
	bool source_is_dry;
	struct task *fresh;
	struct task *retries;
	struct task *adopted;

	/* Where they run. */
	struct node *nodes;
	size_t node_count;
	size_t next_node;
	struct cluster cluster;
	size_t running;
	size_t journal_room;

	/* Requests that are in the nodes' queues. */
	size_t asking;
	bool behind_own;  /* tasks of this sweep's were running when the latest was made */
	nanos stalled_at; /* since when other people keep them all waiting, or 0 */
	bool said_wait;

	struct bitset served; /* with --each, the devices that have had their copy */
	struct health health;

	int signals; /* -1 until it runs */
	enum phase phase;
	unsigned times_told_to_end;
	int stop_signal;         /* the one that stopped it, or 0 */
	enum error_code failure; /* the first thing that went wrong with the sweep itself, or 0 */
	nanos started_at;
	struct summary summary;
	struct names remarks; /* those that are made only once */
};

static inline bool sweep_is_remote(const struct sweep *sweep)
{
	return sweep->node_count > 0 && node_is_remote(sweep->nodes);
}

static inline size_t sweep_device_count(const struct sweep *sweep)
{
	const struct node *last = &sweep->nodes[sweep->node_count - 1];

	return last->first_device + last->device_count;
}

/* Makes this machine the sweep's one node. */
int sweep_stay_here(struct sweep *sweep, struct error *error);
/* How many tasks on these terms it takes to use each of their devices once. */
size_t sweep_count_copies(const struct sweep *sweep, const struct terms *terms);
/* Checks a file's tasks, and counts them. Also gives how many no earlier sweep has started, or UNKNOWN. */
int sweep_check(struct sweep *sweep, uint64_t *unstarted, struct error *error);
/* Waits for a pipe's first task, so that one which brings none leaves no log folder. */
int sweep_await_first_task(struct sweep *sweep, struct error *error);
/* Prints the tasks that would run. */
int sweep_dry_run(struct sweep *sweep, struct error *error);
/* Runs the tasks and fills in the summary. */
int sweep_run(struct sweep *sweep, struct error *error);
void sweep_free(struct sweep *sweep);

/* The rest is for the sweep's own files. */

void sweep_remark_once(struct sweep *sweep, const char *sentence);
/* A line from a node. Of nodes that say the same, only the first is named. */
void sweep_pass_remark(struct sweep *sweep, const struct node *node, const char *line);
/* Starts nothing new from now on; in PHASE_ENDING, ends what runs. */
void sweep_stop(struct sweep *sweep, enum phase phase);
/* Says why, unless that is NULL, and stops. */
void sweep_fail(struct sweep *sweep, enum error_code code, const char *why);
void sweep_hear_signals(struct sweep *sweep);
void sweep_fail_with(struct sweep *sweep, const struct error *error);

/* Reads on until `fresh` is a task to run, or the source has none for now. */
void sweep_read_ahead(struct sweep *sweep);
/* Gives the next task that has room to a worker, on a node where no request is out. False if there is none.
 */
bool sweep_deal(struct sweep *sweep);
/* Takes back the requests that wait on one node while another has room. Returns when to look again. */
nanos sweep_move_waiters(struct sweep *sweep);
/* The task is NULL for any order but ORDER_TASK. */
int sweep_order(struct node *node, const struct slot *slot, const struct order *order,
		const struct task *task);
/* No news means that the worker has gone. */
void sweep_hear(struct sweep *sweep, struct node *node, struct slot *slot, const struct news *news);
void sweep_lose_node(struct sweep *sweep, struct node *node);
/* Counts an attempt's result, and frees the task or has it tried again. */
void sweep_conclude(struct sweep *sweep, struct task *task, struct status status,
		    const struct bitset *devices);
/* For a task that was cut off with its node. That uses up none of its retries, unless it keeps happening. */
void sweep_run_elsewhere(struct sweep *sweep, struct task *task, struct status status);
void sweep_count_failure(struct sweep *sweep, const struct task *task);
/* Takes the results of the adopted tasks that have ended. */
void sweep_check_adopted(struct sweep *sweep);

void tasks_append(struct task **list, struct task *task);
size_t tasks_count(const struct task *list);
/* What one attempt's two lines may take in the journal, with every byte of its command escaped. */
static inline size_t task_journal_room(const struct task *task)
{
	return 2 * (4 * strlen(task->payload) + 100 * (task->terms.count + 2));
}
