/* gRPC's framing: a flag, a length of four bytes, and then a protobuf message. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/error.h"
#include "base/text.h"

#define LARGEST_MESSAGE (4 * MIB) /* as is usual for gRPC */

/* The gRPC status codes that allot returns. */
enum rpc_status {
	RPC_OK = 0,
	RPC_INVALID_ARGUMENT = 3,
	RPC_RESOURCE_EXHAUSTED = 8,
	RPC_FAILED_PRECONDITION = 9,
	RPC_UNIMPLEMENTED = 12,
	RPC_INTERNAL = 13,
};

/* Concatenated protobuf messages parse as one, with their lists joined. So a list is built item by item. */
void message_append(struct text *packed, const ProtobufCMessage *message);
void message_frame(struct text *framed, const struct text *packed);

/*
 * Appends a piece of a body that should hold one message. Returns an error as early as possible, after which
 * the caller must add no more.
 */
enum rpc_status message_collect(struct text *framed, const void *bytes, size_t length, struct error *error);
/* Returns the message, for the caller to free; or NULL if it is truncated or malformed. */
void *message_unpack(const struct text *framed, const ProtobufCMessageDescriptor *type, struct error *error);
void message_free(void *message_pointer);

#define SCOPED_MESSAGE SCOPED(message_free)
