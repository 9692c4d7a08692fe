/* The lines between a sweep and its agents: any bytes are read safely, and any bytes can be sent. */
#include "fuzz.h"
#include "sweep/cluster/wire.h"

void fuzz(const char *bytes, size_t size)
{
	SCOPED(wire_close) struct wire near = NO_WIRE;
	SCOPED(wire_close) struct wire far = NO_WIRE;
	struct message message;

	text_append(&far.received, bytes, size);
	while (wire_take(&far, &message))
		REQUIRE(message.kind <= MESSAGE_OUTPUT && message.body[message.size] == '\0');
	wire_close(&far);
	wire_put(&near, MESSAGE_COMMAND, size, bytes, size / 2, bytes + size / 2, size - size / 2);
	text_append(&far.received, near.unsent.data, near.unsent.length);
	REQUIRE(wire_take(&far, &message) && message.kind == MESSAGE_COMMAND && message.number == size);
	REQUIRE(message.size == size && memcmp(message.body, bytes, size) == 0);
	REQUIRE(!wire_take(&far, &message));
}
