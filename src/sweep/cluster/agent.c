#include "sweep/cluster/agent.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/log.h"
#include "base/screen.h"
#include "sweep/input/tokens.h"
#include "sweep/node.h"

enum source_of_events {
	FROM_SIGNALS,
	FROM_SWEEP,
	FROM_TASKS,
	FROM_WORKERS
};

struct agent {
	struct workshop *workshop;
	struct terms_reader reader;
	struct node node;
	bool is_leaving;
};

/* Globals, since remarks find their way by them. */
static struct wire sweep = { .in = -1, .out = -1 };
static int task_output = -1;

static void send_remark(const char *line)
{
	wire_put_string(&sweep, MESSAGE_REMARK, line);
	wire_flush(&sweep);
}

int agent_connect(struct error *error)
{
	SCOPED_FD null = open("/dev/null", O_RDONLY | O_CLOEXEC);
	int output[2];

	sweep.in = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	sweep.out = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (null < 0 || sweep.in < 0 || sweep.out < 0 || pipe2(output, O_CLOEXEC) < 0)
		return fail_errno(error, NULL, "cannot take orders on this node");
	dup2(null, STDIN_FILENO);
	dup2(output[1], STDOUT_FILENO);
	close(output[1]);
	task_output = output[0];
	fcntl(task_output, F_SETFL, O_NONBLOCK);
	prctl(PR_SET_NAME, "allot-agent");
	log_divert(send_remark);
	return 0;
}

static void answer(const struct agent *agent, const struct message *query)
{
	const struct text words = { .data = (char *)query->body, .length = query->size };
	SCOPED_MEMORY char **arguments = words_as_arguments(&words);
	struct reply reply = { 0 };
	SCOPED_TEXT why = { 0 };
	struct terms terms = { 0 };
	struct error error;

	if ((arguments ? agent->reader.read(agent->reader.origin, arguments, &terms, &error)
		       : fail_memory(&error)) == 0) {
		reply.count = terms.count;
		reply.candidates = terms.candidates;
	} else {
		reply.refusal = error.code;
		error_format(&why, &error);
	}
	wire_put(&sweep, MESSAGE_REPLY, query->number, &reply, sizeof reply, why.data, why.length);
}

/* Each worker must see this process's end, and so must Slurm. */
static void forget(void *opaque)
{
	struct agent *agent = opaque;

	wire_close(&sweep);
	close_fd(&task_output);
	FOR_EACH_SLOT (slot, &agent->node)
		close_fd(&slot->socket);
}

static int pass_order(struct agent *agent, const struct message *order, struct error *error)
{
	struct node *node = &agent->node;

	if (order->number == node->slot_count && APPEND(node->slots, node->slot_count))
		node->slots[order->number].socket = -1;
	if (order->number >= node->slot_count || order->size < sizeof(struct order))
		return fail(error, ERROR_SYSTEM, NULL, "an order of the sweep's cannot be taken");

	struct slot *slot = &node->slots[order->number];
	bool is_task = ((const struct order *)order->body)->kind == ORDER_TASK;

	if (slot->socket < 0 && is_task &&
	    (slot->socket = worker_start(agent->workshop, forget, agent, &slot->pid)) < 0) {
		struct news news = { .kind = NEWS_CROWDED };

		snprintf(news.text, sizeof news.text, "cannot start a process: %s", strerror(errno));
		wire_put(&sweep, MESSAGE_NEWS, order->number, &news, sizeof news, NULL, 0);
		return 0;
	}
	if (send(slot->socket, order->body, order->size, MSG_NOSIGNAL | (is_task ? 0 : MSG_DONTWAIT)) < 0 &&
	    is_task && errno != EPIPE)
		return fail_errno(error, NULL, "cannot hand a task to a worker");
	return 0;
}

/* Workers end their tasks when they hear no more. */
static void leave(struct agent *agent)
{
	agent->is_leaving = true;
	*agent->workshop->closed = true;
	FOR_EACH_SLOT (slot, &agent->node)
		shutdown(slot->socket, SHUT_WR);
}

/* Where Slurm tracks processes by cgroup, it signals only the first of a step. */
static void on_signal(struct agent *agent, int signal)
{
	struct order order = { .kind = ORDER_SIGNAL, .signal = signal };

	if (signal == SIGTERM)
		leave(agent);
	if (signal == SIGUSR1 || signal == SIGUSR2)
		FOR_EACH_SLOT (slot, &agent->node)
			send(slot->socket, &order, sizeof order, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static int hear_sweep(struct agent *agent, struct error *error)
{
	int result = 0;

	if (!wire_fill(&sweep))
		leave(agent);
	for (struct message message; result == 0 && !agent->is_leaving && wire_take(&sweep, &message);) {
		if (message.kind == MESSAGE_QUESTION)
			answer(agent, &message);
		else if (message.kind == MESSAGE_LOGS)
			result = logs_join(agent->workshop->logs, message.body, error);
		else if (message.kind == MESSAGE_ORDER)
			result = pass_order(agent, &message, error);
		else if (message.kind == MESSAGE_CLOSE)
			*agent->workshop->closed = true;
	}
	return result;
}

static void pass_output(void)
{
	char output[64 * KIB]; /* all that a pipe holds, so a task's last words come before its result */
	ssize_t size = read(task_output, output, sizeof output);

	if (size > 0)
		wire_put(&sweep, MESSAGE_OUTPUT, 0, output, size, NULL, 0);
}

static void pass_news(struct agent *agent, struct slot *slot)
{
	struct news news;
	ssize_t size = recv(slot->socket, &news, sizeof news, 0);

	if (size <= 0) {
		close_fd(&slot->socket);
		waitpid(slot->pid, NULL, 0);
	}
	if (size > 0 || !agent->is_leaving)
		wire_put(&sweep, MESSAGE_NEWS, slot - agent->node.slots, &news, MAX(size, 0), NULL, 0);
}

static bool has_workers(const struct agent *agent)
{
	FOR_EACH_SLOT (slot, &agent->node)
		if (slot->socket >= 0)
			return true;
	return false;
}

static int serve_once(struct agent *agent, int signals, struct error *error)
{
	size_t count = agent->node.slot_count;
	SCOPED_MEMORY struct pollfd *sources = calloc(FROM_WORKERS + count, sizeof *sources);
	struct signalfd_siginfo signal;

	if (!sources)
		return fail_memory(error);
	sources[FROM_SIGNALS].fd = signals;
	sources[FROM_SWEEP].fd = agent->is_leaving ? -1 : sweep.in;
	sources[FROM_TASKS].fd = task_output;
	for (size_t i = 0; i < count; i++)
		sources[FROM_WORKERS + i].fd = agent->node.slots[i].socket;
	for (size_t i = 0; i < FROM_WORKERS + count; i++)
		sources[i].events = POLLIN;
	if (!wire_flush(&sweep))
		text_truncate(&sweep.unsent, 0);
	poll(sources, FROM_WORKERS + count, -1);
	while (sources[FROM_SIGNALS].revents && signals_read(signals, &signal))
		on_signal(agent, (int)signal.ssi_signo);
	if (sources[FROM_TASKS].revents)
		pass_output();
	for (size_t i = 0; i < count; i++)
		if (sources[FROM_WORKERS + i].revents)
			pass_news(agent, &agent->node.slots[i]);
	return sources[FROM_SWEEP].revents ? hear_sweep(agent, error) : 0;
}

int agent_serve(struct workshop *workshop, struct terms_reader reader, struct error *error)
{
	struct agent agent = { .workshop = workshop, .reader = reader };
	struct node *node = &agent.node;
	SCOPED_FD signals = signals_block_all();
	int result =
		node_describe(node, &workshop->context->inventory, error) ?: workshop_open(workshop, error);

	workshop->is_remote = true;
	if (result == 0)
		wire_put(&sweep, MESSAGE_HELLO, AGENT_PROTOCOL, &(struct hello){ .cpus = node->cpus },
			 sizeof(struct hello), node->devices, node->device_count * sizeof *node->devices);
	while (result == 0 && (!agent.is_leaving || has_workers(&agent)))
		result = serve_once(&agent, signals, error);
	wire_flush(&sweep);
	node_free(node);
	workshop_close(workshop);
	return result;
}
