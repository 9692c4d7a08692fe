/*
 * One resource's socket, and its standing with the kubelet. No sequence of events is relied on: each look
 * compares what is there with what should be, and mends the difference.
 */
#pragma once

#include <sys/stat.h>

#include "kubelet/rpc/client.h"
#include "kubelet/service.h"

#define MOST_PEERS 8
#define ENDPOINT_FDS (MOST_PEERS + 2)

struct endpoint {
	struct endpoint *next;
	struct resource resource;
	struct sockaddr_un address;
	struct sockaddr_un kubelet_address;
	int listener;
	struct stat own_socket;
	struct rpc_server *peers[MOST_PEERS];

	struct rpc_call registration;
	struct stat kubelet_socket; /* the one that it last tried to register at */
	nanos next_attempt;
	nanos first_reached; /* the kubelet; or 0 */
	nanos retired_at;    /* or 0 */
	struct status_log log;
};

struct endpoint *endpoint_new(const struct device_state *state, const char *resource, struct error *error);
void endpoint_free(struct endpoint *endpoint);

void endpoint_poll_fds(const struct endpoint *endpoint, struct pollfd fds[ENDPOINT_FDS]);
void endpoint_serve(struct endpoint *endpoint, const struct pollfd fds[ENDPOINT_FDS]);
/* Listens and registers again, if need be. */
void endpoint_check(struct endpoint *endpoint);
/* Tells its watchers of the roster's changes. If the resource has gone, they get an empty list, and it
 * retires. */
void endpoint_refresh(struct endpoint *endpoint);
/* Whether it has retired, and its watchers have had time to hear of that. */
bool endpoint_is_over(const struct endpoint *endpoint);
