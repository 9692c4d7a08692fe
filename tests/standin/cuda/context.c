/* Primary contexts, and the memory that only a context can ask about. */
#include "cuda/session.h"

#include <stddef.h>

enum {
	CONTEXT_COST = 400 << 20,
};

static const struct card *current;

const struct card *context_card(void)
{
	return current;
}

int context_enter(const char *symbol, unsigned since)
{
	const struct card *card = context_card();

	if (!card)
		return DRV_ERROR_INVALID_CONTEXT;
	if (session_machine()->cuda_version < since)
		return DRV_ERROR_NOT_SUPPORTED;
	return faults_suffer(&session_machine()->faults, symbol) ?: faults_suffer(&card->faults, symbol);
}

EXPORT int cuDevicePrimaryCtxRetain(const struct card **context, int device)
{
	return session_enter(__func__, device, context, context);
}

EXPORT int cuDevicePrimaryCtxRelease_v2(int device)
{
	const struct card *card = NULL;

	current = NULL;
	return session_enter(__func__, device, &card, &card);
}

EXPORT int cuCtxSetCurrent(const struct card *context)
{
	current = context;
	return DRV_SUCCESS;
}

/* Where memory is the host's, the real figure follows MemFree and so is far too low. Here it is 0. */
EXPORT int cuMemGetInfo_v2(size_t *available, size_t *total)
{
	if (!current)
		return DRV_ERROR_INVALID_CONTEXT;

	uint64_t used = current->used + CONTEXT_COST;

	*total = current->total ? current->total - current->reserved : 0;
	*available = *total > used ? *total - used : 0;
	return faults_suffer(&current->faults, __func__);
}
