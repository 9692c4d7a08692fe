/*
 * A simulated node for a sweep to dispatch to. It has four cards, and every task succeeds at once, unstarted.
 */
#include <stdio.h>

#include "sweep/cluster/agent.h"
#include "sweep/cluster/wire.h"

#define CARDS 4

static const uint64_t keys[CARDS] = { 1, 2, 3, 4 };

static void greet(struct wire *sweep)
{
	struct device_summary cards[CARDS] = { 0 };

	for (int i = 0; i < CARDS; i++) {
		cards[i] = (struct device_summary){ .key = keys[i], .noun = "GPU" };
		snprintf(cards[i].id, sizeof cards[i].id, "GPU-%08x-0000-0000-0000-%012d", getpid(), i);
	}
	wire_put(sweep, MESSAGE_HELLO, AGENT_PROTOCOL, &(struct hello){ .cpus = 1 }, sizeof(struct hello),
		 cards, sizeof cards);
}

static void tell(struct wire *sweep, uint32_t slot, struct event event, size_t cards)
{
	event.time = clock_calendar();
	event.size = cards * sizeof *keys;
	wire_put(sweep, MESSAGE_EVENT, slot, &event, sizeof event, keys, event.size);
}

static void obey(struct wire *sweep, const struct message *message)
{
	const struct reply any_card = { .count = 1, .candidates = { { (1 << CARDS) - 1 } } };

	if (message->kind == MESSAGE_QUERY)
		wire_put(sweep, MESSAGE_REPLY, message->number, &any_card, sizeof any_card, NULL, 0);
	if (message->kind != MESSAGE_COMMAND)
		return;

	enum command_kind kind = ((const struct command *)message->body)->kind;

	if (kind == COMMAND_MATCH)
		tell(sweep, message->number, (struct event){ .kind = EVENT_MATCHED }, CARDS);
	if (kind != COMMAND_RUN)
		return;
	tell(sweep, message->number, (struct event){ .kind = EVENT_STARTED }, 1);
	tell(sweep, message->number, (struct event){ .kind = EVENT_FINISHED, .status.kind = STATUS_EXITED },
	     0);
}

int main(void)
{
	SCOPED(wire_close) struct wire sweep = { .in = STDIN_FILENO, .out = STDOUT_FILENO };

	greet(&sweep);
	while (wire_flush(&sweep) && wire_fill(&sweep))
		for (struct message message; wire_take(&sweep, &message);)
			obey(&sweep, &message);
	return EXIT_SUCCESS;
}
