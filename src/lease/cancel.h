/* Ending a lease from another process, and how the lease's keeper hears of that. */
#pragma once

#include <signal.h>
#include <sys/signalfd.h>

#include "lease/context.h"

/* Carries a lease's id to its keeper. It is ignored by default, so it is harmless wherever it lands. */
#define SIGNAL_CANCEL SIGURG
#define DEFAULT_GRACE (10 * SECOND) /* between TERM and KILL */

/* Ends the job or request whose id starts with the prefix, and returns when its processes have gone. */
int lease_cancel(struct context *context, const char *prefix, struct error *error);
/* Whether the signal is a request to end that lease. */
bool signal_cancels(const struct signalfd_siginfo *signal, uint32_t lease_id);
