/* The keeper of `allot run`, and the parts of its work that the launcher takes over if it is killed. */
#pragma once

#include "job/run.h"

/* From the keeper. A positive number is the signal that stopped the job. */
enum news {
	NEWS_CONTINUED = -1,
	NEWS_LEFTOVERS = -2,
};

/* From the launcher, which otherwise sends the numbers of signals to pass on. */
#define ORDER_CANCEL (-1)

/* In memory that both share. */
struct shared {
	struct job job;
	struct error error; /* why the job was never started */
};

_Noreturn void keeper_main(const struct run *run, struct shared *shared, struct watch *watch, pid_t launcher);

void peer_tell(int peer, int message);
/* False when the peer has gone. */
bool peer_hear(int peer, int *message);

void keeper_take_charge(struct watch *watch);
/* Only the job's parent signals it, since only the parent knows that the pid is still the job's. */
void keeper_obey(struct watch *watch, int order);
/* Until when the ended command's descendants are waited for, before the launcher returns without them. */
nanos keeper_straggler_deadline(const struct watch *watch);
/* Keeps only what the lease needs: a pipe that the job closes must read as closed. */
void keeper_close_inherited(const struct watch *watch);
