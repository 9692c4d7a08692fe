#include "sweep/cluster/cluster.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/log.h"
#include "sweep/cluster/agent.h"
#include "sweep/cluster/slurm.h"

#define MOST_DIRECTIVES 10000
#define FAREWELL_TIME (5 * SECOND)

#define FOR_EACH_AGENT(each, cluster)                                                                        \
	for (struct agent_link *each = (cluster)->agents;                                                    \
	     (each) && (each) < (cluster)->agents + (cluster)->count; (each)++)

static bool is_there(const struct agent_link *agent)
{
	return agent->wire.in >= 0;
}

static int start_agent(struct agent_link *agent, struct step step, struct error *error)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return fail_errno(error, "raise the limit on open files (ulimit -n)", "cannot reach %s",
				  agent->node);

	SCOPED_FD theirs = pair[1];

	agent->wire.in = agent->wire.out = pair[0];
	fcntl(pair[0], F_SETFL, O_NONBLOCK);
	step.wire = theirs;
	agent->srun = slurm_start_step(&step, error);
	return agent->srun < 0 ? -1 : 0;
}

int cluster_start(struct cluster *cluster, char *const *command, bool hears_errors, struct error *error)
{
	SCOPED(allocation_free) struct allocation allocation = { 0 };
	int ends[2] = { -1, -1 };

	if (slurm_read_allocation(&allocation, error) < 0)
		return -1;
	if (hears_errors && pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(error, NULL, "cannot run srun");

	SCOPED_FD errors = ends[1];

	cluster->errors.in = ends[0];
	for (size_t i = 0; i < allocation.count; i++) {
		struct agent_link *agent = APPEND(cluster->agents, cluster->count);

		if (!agent)
			return fail_memory(error);
		*agent = (struct agent_link){ .wire = NO_WIRE, .is_awaited = true };
		COPY(agent->node, allocation.grants[i].node);
		if (start_agent(agent, (struct step){ &allocation.grants[i], command, .errors = errors },
				error) < 0)
			return -1;
	}
	signal_block(SIGPIPE);
	return 0;
}

void cluster_tell(struct cluster *cluster, size_t agent, enum message_kind kind, uint32_t number,
		  const void *body, size_t size)
{
	if (is_there(&cluster->agents[agent]))
		wire_put(&cluster->agents[agent].wire, kind, number, body, size, NULL, 0);
}

void cluster_tell_all(struct cluster *cluster, enum message_kind kind, uint32_t number, const void *body,
		      size_t size)
{
	for (size_t i = 0; i < cluster->count; i++)
		cluster_tell(cluster, i, kind, number, body, size);
}

const struct cluster_answer *cluster_ask(struct cluster *cluster, const struct text *words,
					 struct error *error)
{
	size_t number = cluster->answer_count;

	for (const struct cluster_answer *known = cluster->answers;
	     known && known < cluster->answers + number; known++)
		if (known->words.length == words->length &&
		    memcmp(text_string(&known->words), text_string(words), words->length) == 0)
			return known;
	if (number == MOST_DIRECTIVES) {
		fail(error, ERROR_INPUT, "let tasks share them",
		     "--slurm takes at most %d different #allot lines", MOST_DIRECTIVES);
		return NULL;
	}

	struct cluster_answer *answer = APPEND(cluster->answers, cluster->answer_count);

	if (!answer) {
		fail_memory(error);
		return NULL;
	}
	text_append(&answer->words, text_string(words), words->length);
	cluster_tell_all(cluster, MESSAGE_QUERY, number, words->data, words->length);
	FOR_EACH_AGENT (agent, cluster)
		agent->is_awaited = is_there(agent);
	return answer;
}

const struct agent_link *cluster_first_awaited(const struct cluster *cluster)
{
	FOR_EACH_AGENT (agent, cluster)
		if (agent->is_awaited)
			return agent;
	return NULL;
}

size_t cluster_count_awaited(const struct cluster *cluster)
{
	size_t count = 0;

	FOR_EACH_AGENT (agent, cluster)
		count += agent->is_awaited;
	return count;
}

bool cluster_any_answered(const struct cluster *cluster)
{
	FOR_EACH_AGENT (agent, cluster)
		if (is_there(agent) && !agent->is_awaited)
			return true;
	return false;
}

static bool has_greeted(const struct agent_link *agent)
{
	return agent->devices != NULL;
}

void cluster_check_steps(struct cluster *cluster)
{
	const struct agent_link *first = cluster_first_awaited(cluster);
	SCOPED_NAMES started = { 0 };

	/* No query is sent before all have greeted, so the first that is awaited speaks for the rest. */
	if (!first || has_greeted(first))
		return;

	bool is_known = slurm_list_steps(&started);

	FOR_EACH_AGENT (agent, cluster) {
		if (!agent->is_awaited)
			continue;
		agent->step = STEP_UNKNOWN;
		if (is_known)
			agent->step = names_has(&started, agent->node) ? STEP_STARTED : STEP_PENDING;
	}
}

const char *cluster_explain_silence(const struct agent_link *agent)
{
	static const char *const by_step[] = {
		[STEP_UNKNOWN] =
			"allot has sent nothing from there, and squeue does not say if its step has started",
		[STEP_PENDING] = "Slurm has not started a step there; see 'squeue --steps' and 'sinfo -R'",
		[STEP_STARTED] = "Slurm has a step there, but allot has sent nothing; a prolog, a file "
				 "system or the GPU driver may be slow",
	};

	return has_greeted(agent) ? "allot there has stopped answering" : by_step[agent->step];
}

void cluster_prepare_poll(struct cluster *cluster, struct pollfd *sources)
{
	FOR_EACH_AGENT (agent, cluster) {
		/* An agent that has gone may have left messages, so it is lost only at the end of those. */
		bool has_more = wire_flush(&agent->wire) && agent->wire.unsent.length > 0;

		*sources++ =
			(struct pollfd){ .fd = agent->wire.in, .events = POLLIN | (has_more ? POLLOUT : 0) };
	}
}

int cluster_fill(struct cluster *cluster, size_t agent)
{
	return wire_fill(&cluster->agents[agent].wire) ? 0 : -1;
}

static bool take_hello(struct agent_link *agent, const struct message *message)
{
	size_t size = message->size - sizeof(struct hello);

	if (message->number != AGENT_PROTOCOL || message->size < sizeof(struct hello) ||
	    size % sizeof *agent->devices != 0 || agent->devices) {
		log_message("%s has another version of allot; install the same on every node", agent->node);
		return false;
	}
	agent->devices = malloc(size + 1);
	if (!agent->devices)
		return false;
	memcpy(agent->devices, message->body + sizeof(struct hello), size);
	agent->device_count = size / sizeof *agent->devices;
	agent->cpus = ((const struct hello *)message->body)->cpus;
	agent->is_awaited = false;
	agent->step = STEP_STARTED;
	return true;
}

static bool take_reply(struct cluster *cluster, struct agent_link *agent, const struct message *message)
{
	if (message->size < sizeof(struct reply) || message->number + 1 != cluster->answer_count)
		return false;

	const struct reply *reply = (const struct reply *)message->body;
	struct cluster_answer *answer = &cluster->answers[message->number];

	agent->is_awaited = false;
	answer->can_be_met |= !reply->refusal;
	answer->count = MAX(answer->count, reply->count);
	for (size_t i = 0; i < agent->device_count; i++)
		if (bitset_has(&reply->candidates, i))
			bitset_add(&answer->candidates, agent->first_device + i);
	if (reply->refusal && !answer->refusal.code)
		fail(&answer->refusal, reply->refusal, NULL, "no node can meet the request; on %s: %s",
		     agent->node, message->body + sizeof *reply);
	return true;
}

int cluster_take(struct cluster *cluster, size_t number, struct message *message)
{
	struct agent_link *agent = &cluster->agents[number];

	while (wire_take(&agent->wire, message)) {
		if (message->kind != MESSAGE_HELLO && message->kind != MESSAGE_REPLY)
			return 1;
		if (!(message->kind == MESSAGE_HELLO ? take_hello(agent, message)
						     : take_reply(cluster, agent, message)))
			return -1;
	}
	return 0;
}

void cluster_hang_up(struct cluster *cluster, size_t agent)
{
	wire_close(&cluster->agents[agent].wire);
	cluster->agents[agent].is_awaited = false;
}

void cluster_give_up(struct cluster *cluster, size_t agent)
{
	kill(cluster->agents[agent].srun, SIGTERM);
	cluster->agents[agent].srun = 0;
	cluster_hang_up(cluster, agent);
}

static void await_step(pid_t srun, nanos deadline)
{
	while (waitpid(srun, NULL, WNOHANG) == 0) {
		if (clock_now() >= deadline) {
			kill(srun, SIGTERM);
			return;
		}
		clock_sleep(2 * MILLISECOND);
	}
}

void cluster_stop(struct cluster *cluster)
{
	nanos deadline = deadline_after(FAREWELL_TIME);

	FOR_EACH_AGENT (agent, cluster)
		if (is_there(agent))
			shutdown(agent->wire.out, SHUT_WR);
	FOR_EACH_AGENT (agent, cluster) {
		if (agent->srun > 0)
			await_step(agent->srun, deadline);
		wire_close(&agent->wire);
		free(agent->devices);
	}
	for (size_t i = 0; i < cluster->answer_count; i++)
		text_free(&cluster->answers[i].words);
	free(cluster->answers);
	free(cluster->agents);
	wire_close(&cluster->errors);
	*cluster = NO_CLUSTER;
}
