/* Living in somebody else's process: its threads, its forks and its own use of CUDA. */
#include "api/api.h"

void turnstile_init(struct turnstile *turnstile)
{
	pthread_mutex_init(&turnstile->mutex, NULL);
	turnstile->process = getpid();
}

struct turnstile *turnstile_enter(struct turnstile *turnstile)
{
	pid_t self = getpid();

	/* One thread of a new process makes the mutex afresh, and marks that with -self meanwhile. */
	for (pid_t seen; (seen = turnstile->process) != self;)
		if (seen != -self && atomic_compare_exchange_strong(&turnstile->process, &seen, -self))
			turnstile_init(turnstile);
	pthread_mutex_lock(&turnstile->mutex);
	return turnstile;
}

void turnstile_leave(struct turnstile **turnstile)
{
	pthread_mutex_unlock(&(*turnstile)->mutex);
}

bool allot_cuda_is_initialized(void)
{
	FOR_EACH_VENDOR (v)
		if (vendors[v]->runtime && vendors[v]->runtime->has_started())
			return true;
	return false;
}
