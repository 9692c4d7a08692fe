/* Living in somebody else's process: its threads, its forks, and finding the helper from there. */
#include <dlfcn.h>
#include <stdio.h>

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

static char helper_path[PATH_MAX];

/* Beside the library, as in a wheel or a build; or in the bin folder of the same prefix. */
static void look_for_helper(void)
{
	static const char *const places[] = { "allot", "../bin/allot", "../../bin/allot" };
	Dl_info library = { 0 };
	SCOPED_MEMORY char *own = dladdr(helper_path, &library) && strstr(library.dli_fname, "liballot")
					  ? realpath(library.dli_fname, NULL)
					  : NULL;

	for (size_t i = 0; own && i < ARRAY_SIZE(places); i++) {
		snprintf(helper_path, sizeof helper_path, "%.*s%s", (int)(basename(own) - own), own,
			 places[i]);
		if (access(helper_path, X_OK) == 0)
			return;
	}
	helper_path[0] = '\0';
}

/* With no helper there is no deadline, and only what is harmless to the caller is asked: NVML, and never
 * CUDA. */
static int answer_here(const struct helper_call *call, struct text *answer)
{
	static struct turnstile one_at_a_time;
	const struct query *query = vendors_find_query(call->query);

	if (!query || !query->is_harmless)
		return ENOTSUP;

	INSIDE(&one_at_a_time);
	helper_stand_in(query->answer, call, answer);
	return 0;
}

void api_find_helper(struct machine *machine)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, look_for_helper);
	machine->helper = helper_path;
	if (!helper_path[0] && !env_setting("ALLOT_HELPER"))
		machine->ask_instead = answer_here;
}

bool allot_cuda_is_initialized(void)
{
	FOR_EACH_VENDOR (v)
		if (vendors[v]->runtime && vendors[v]->runtime->has_started())
			return true;
	return false;
}
