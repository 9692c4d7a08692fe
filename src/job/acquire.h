/* Waiting for a lease, on a user's behalf. */
#pragma once

#include "lease/lease.h"

struct acquisition {
	nanos deadline;
	int peer;     /* a descriptor whose becoming readable ends the wait, or -1 */
	nanos log_at; /* when to say what it waits for; FOREVER once that has been said */
	int signal;   /* the one that ended the wait */
};

enum acquired {
	ACQUIRE_FAILED = -1, /* with ERROR_BUSY if the deadline passed */
	ACQUIRED,
	ACQUIRE_CANCELLED,
	ACQUIRE_SIGNALLED, /* by one that is to end this process, once it has left the queue */
	ACQUIRE_PEER,      /* the lease is still in the queue, and the wait can be taken up again */
};

enum acquired acquire(struct lease *lease, struct acquisition *acquisition, struct error *error);
