#include "sweep/cluster/cluster.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/log.h"
#include "sweep/cluster/agent.h"
#include "sweep/cluster/slurm.h"
#include "sweep/input/tokens.h"

#define MOST_DIRECTIVES 10000
/* Once one node has answered. It leaves room for a driver's deadline, and for a site's prolog. */
#define ANSWER_TIME (2 * MINUTE)
#define SILENCE_WORTH_A_REMARK (10 * SECOND)
#define FAREWELL_TIME (5 * SECOND)

/* An #allot line, and what the nodes made of it. */
struct directive {
	struct text words;
	struct bitset candidates;
	unsigned count;
	bool can_be_met;
	struct error refusal; /* the first */
};

static void lose(struct sweep *sweep, struct node *node)
{
	wire_close(&node->wire);
	node->is_awaited = false;
	sweep_lose_node(sweep, node);
}

void cluster_give_up(struct sweep *sweep, struct node *node)
{
	if (node->is_lost)
		return;
	kill(node->srun, SIGTERM);
	node->srun = 0;
	lose(sweep, node);
}

static bool hear_hello(struct node *node, const struct message *message)
{
	size_t size = message->size - sizeof(struct hello);

	if (message->number != AGENT_PROTOCOL || message->size < sizeof(struct hello) ||
	    size % sizeof *node->devices != 0 || node->devices) {
		log_message("%s has another version of allot; install the same on every node", node->name);
		return false;
	}
	node->devices = malloc(size + 1);
	if (!node->devices)
		return false;
	memcpy(node->devices, message->body + sizeof(struct hello), size);
	node->device_count = size / sizeof *node->devices;
	node->cpus = ((const struct hello *)message->body)->cpus;
	node->is_awaited = false;
	return true;
}

static bool hear_reply(struct sweep *sweep, struct node *node, const struct message *message)
{
	if (message->size < sizeof(struct reply) || message->number + 1 != sweep->cluster.directive_count)
		return false;

	const struct reply *reply = (const struct reply *)message->body;
	struct directive *directive = &sweep->cluster.directives[message->number];
	struct bitset candidates = node_sweep_numbers(node, &reply->candidates);

	node->is_awaited = false;
	directive->can_be_met |= !reply->refusal;
	directive->count = MAX(directive->count, reply->count);
	bitset_unite(&directive->candidates, &candidates);
	if (reply->refusal && !directive->refusal.code)
		fail(&directive->refusal, reply->refusal, NULL, "no node can meet the request; on %s: %s",
		     node->name, message->body + sizeof *reply);
	return true;
}

static bool hear_news(struct sweep *sweep, struct node *node, const struct message *message)
{
	struct news news = { 0 };

	if (message->number >= node->slot_count || message->size > sizeof news)
		return false;
	memcpy(&news, message->body, message->size);
	sweep_hear(sweep, node, &node->slots[message->number], message->size > 0 ? &news : NULL);
	return true;
}

/* On one node it is the tasks that would meet the error. */
static void pass_output(struct sweep *sweep, const struct text *output)
{
	struct error error;

	if (text_write(output, STDOUT_FILENO) == 0 || sweep->phase == PHASE_ENDING)
		return;
	fail_errno(&error, NULL, "cannot write the tasks' output");
	sweep_fail_with(sweep, &error);
	sweep_stop(sweep, PHASE_ENDING);
}

/* False if the node is not to be relied on any more. */
static bool hear(struct sweep *sweep, struct node *node, const struct message *message)
{
	switch (message->kind) {
	case MESSAGE_HELLO:
		return hear_hello(node, message);
	case MESSAGE_REPLY:
		return hear_reply(sweep, node, message);
	case MESSAGE_NEWS:
		return hear_news(sweep, node, message);
	case MESSAGE_OUTPUT:
		pass_output(sweep, &node->wire.body);
		return true;
	default:
		sweep_pass_remark(sweep, node, message->body);
		return true;
	}
}

static void hear_node(struct sweep *sweep, struct node *node)
{
	bool is_sound = wire_fill(&node->wire);

	for (struct message message; is_sound && wire_take(&node->wire, &message);)
		is_sound = hear(sweep, node, &message);
	if (!is_sound)
		lose(sweep, node);
}

static void hear_errors(struct sweep *sweep)
{
	struct wire *errors = &sweep->cluster.errors;

	if (!wire_fill(errors))
		wire_close(errors);
	for (struct message line; wire_take(errors, &line);)
		sweep_remark_once(sweep, line.body);
}

void cluster_prepare_poll(struct sweep *sweep, struct pollfd *sources)
{
	*sources++ = (struct pollfd){ .fd = sweep->cluster.errors.in, .events = POLLIN };
	FOR_EACH_NODE (node, sweep) {
		/* A node that has gone may have left news, so it is lost only at the end of that. */
		bool has_more = wire_flush(&node->wire) && node->wire.unsent.length > 0;

		*sources++ =
			(struct pollfd){ .fd = node->wire.in, .events = POLLIN | (has_more ? POLLOUT : 0) };
	}
}

void cluster_hear(struct sweep *sweep, const struct pollfd *sources)
{
	if (sources++->revents)
		hear_errors(sweep);
	FOR_EACH_NODE (node, sweep)
		if (sources++->revents & ~POLLOUT)
			hear_node(sweep, node);
}

void cluster_tell(struct sweep *sweep, enum message_kind kind, uint32_t number, const void *body, size_t size)
{
	FOR_EACH_NODE (node, sweep)
		if (node_is_remote(node) && !node->is_lost)
			wire_put(&node->wire, kind, number, body, size, NULL, 0);
}

static const struct node *first_awaited(const struct sweep *sweep, bool *some_have_answered)
{
	const struct node *awaited = NULL;

	FOR_EACH_NODE (node, sweep) {
		*some_have_answered |= !node->is_awaited && !node->is_lost;
		awaited = awaited ?: node->is_awaited ? node : NULL;
	}
	return awaited;
}

/* Whatever else the nodes say meanwhile is heard as usual. */
static int await_answers(struct sweep *sweep, struct error *error)
{
	SCOPED_MEMORY struct pollfd *sources = calloc(sweep->node_count + 2, sizeof *sources);
	nanos log_at = deadline_after(SILENCE_WORTH_A_REMARK);
	nanos deadline = FOREVER;
	bool some_have_answered = false;

	if (!sources)
		return fail_memory(error);
	FOR_EACH_NODE (node, sweep)
		node->is_awaited = !node->is_lost;
	for (const struct node *awaited;
	     (awaited = first_awaited(sweep, &some_have_answered)) && clock_now() < deadline;) {
		if (some_have_answered && deadline == FOREVER)
			deadline = deadline_after(ANSWER_TIME);
		if (clock_now() >= log_at) {
			log_message("waiting for %s to answer", awaited->name);
			log_at = FOREVER;
		}
		if (sweep->phase != PHASE_DEALING)
			return fail(error, ERROR_SYSTEM, NULL, "stopped while waiting for %s to answer",
				    awaited->name);
		sources[0] = (struct pollfd){ .fd = sweep->signals, .events = POLLIN };
		cluster_prepare_poll(sweep, sources + 1);
		poll(sources, sweep->node_count + 2, poll_timeout(MIN(deadline, log_at)));
		cluster_hear(sweep, sources + 1);
		if (sources[0].revents)
			sweep_hear_signals(sweep);
	}
	FOR_EACH_NODE (node, sweep)
		if (node->is_awaited)
			cluster_give_up(sweep, node);
	return some_have_answered
		       ? 0
		       : fail(error, ERROR_SYSTEM,
			      "if nothing above says why, see that allot is at the same path on every node",
			      "no node of the allocation is left");
}

static int start_agent(struct node *node, struct step step, struct error *error)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return fail_errno(error, "raise the limit on open files (ulimit -n)", "cannot reach %s",
				  node->name);

	SCOPED_FD theirs = pair[1];

	node->wire.in = node->wire.out = pair[0];
	fcntl(pair[0], F_SETFL, O_NONBLOCK);
	step.wire = theirs;
	node->srun = slurm_start_step(&step, error);
	return node->srun < 0 ? -1 : 0;
}

static int number_devices(struct sweep *sweep, struct error *error)
{
	size_t total = 0;

	FOR_EACH_NODE (node, sweep) {
		node->first_device = total;
		total += node->device_count;
	}
	if (total > MAX_DEVICES)
		return fail(error, ERROR_IMPOSSIBLE, "split the sweep over several jobs",
			    "the allocation has %zu devices, and a sweep takes at most %d", total,
			    MAX_DEVICES);
	FOR_EACH_NODE (node, sweep)
		if (total > 0 && node->device_count == 0 && !node->is_lost)
			log_message("%s has no GPU that this job can use", node->name);
	return 0;
}

int cluster_start(struct sweep *sweep, char *const *command, bool hears_errors, struct error *error)
{
	SCOPED(allocation_free) struct allocation allocation = { 0 };
	int ends[2] = { -1, -1 };

	if (slurm_read_allocation(&allocation, error) < 0)
		return -1;
	if (hears_errors && pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(error, NULL, "cannot run srun");

	SCOPED_FD errors = ends[1];

	sweep->cluster.errors.in = ends[0];
	for (size_t i = 0; i < allocation.count; i++) {
		struct node *node = APPEND(sweep->nodes, sweep->node_count);

		if (!node)
			return fail_memory(error);
		*node = (struct node){ .asking = NOT_ASKING, .wire = NO_WIRE };
		COPY(node->name, allocation.grants[i].node);
		if (start_agent(
			    node,
			    (struct step){ &allocation, &allocation.grants[i], command, .errors = errors },
			    error) < 0)
			return -1;
	}
	signal_block(SIGPIPE);
	return await_answers(sweep, error) ?: number_devices(sweep, error);
}

static struct directive *ask(struct sweep *sweep, struct text *words, struct error *error)
{
	struct cluster *cluster = &sweep->cluster;
	size_t number = cluster->directive_count;

	for (size_t i = 0; i < number; i++)
		if (cluster->directives[i].words.length == words->length &&
		    memcmp(text_string(&cluster->directives[i].words), text_string(words), words->length) ==
			    0)
			return &cluster->directives[i];
	if (number == MOST_DIRECTIVES) {
		fail(error, ERROR_INPUT, "let tasks share them",
		     "--slurm takes at most %d different #allot lines", MOST_DIRECTIVES);
		return NULL;
	}
	if (words->failed || !APPEND(cluster->directives, cluster->directive_count)) {
		fail_memory(error);
		return NULL;
	}
	cluster_tell(sweep, MESSAGE_QUESTION, number, words->data, words->length);
	text_append(&cluster->directives[number].words, text_string(words), words->length);
	return await_answers(sweep, error) < 0 ? NULL : &cluster->directives[number];
}

int cluster_settle(struct sweep *sweep, char *const *words, struct terms *terms, struct error *error)
{
	SCOPED_TEXT joined = { 0 };

	for (; *words; words++)
		words_add(&joined, *words);

	const struct directive *directive = ask(sweep, &joined, error);

	if (directive && !directive->can_be_met)
		*error = directive->refusal;
	if (!directive || !directive->can_be_met)
		return -1;
	terms->candidates = directive->candidates;
	terms->count = directive->count;
	return 0;
}

void cluster_dismiss(struct sweep *sweep)
{
	struct cluster *cluster = &sweep->cluster;
	nanos deadline = deadline_after(FAREWELL_TIME);

	FOR_EACH_NODE (node, sweep)
		if (node->wire.out >= 0)
			shutdown(node->wire.out, SHUT_WR);
	FOR_EACH_NODE (node, sweep) {
		while (node->srun > 0 && waitpid(node->srun, NULL, WNOHANG) == 0) {
			if (clock_now() >= deadline) {
				kill(node->srun, SIGTERM);
				break;
			}
			clock_sleep(2 * MILLISECOND);
		}
		node->srun = 0;
	}
	for (size_t i = 0; i < cluster->directive_count; i++)
		text_free(&cluster->directives[i].words);
	free(cluster->directives);
	wire_close(&cluster->errors);
	*cluster = NO_CLUSTER;
}
