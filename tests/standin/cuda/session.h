/* What the files of the libcuda stand-in share. A device is its ordinal. */
#ifndef STANDIN_CUDA_SESSION_H
#define STANDIN_CUDA_SESSION_H

#include "cuda/abi.h"
#include "machine.h"

struct card_list {
	const struct card *cards[MAX_CARDS + MAX_PARTITIONS];
	unsigned count;
};

/* Works out what this process sees, from its access and its variables. Returns cuInit's result. */
int find_visible(const struct machine *machine, struct card_list *visible);

/* Opens every call on a device: checks the session, the ordinal and the output, then suffers faults. */
int session_enter(const char *symbol, int ordinal, const void *output, const struct card **card);

const struct machine *session_machine(void);
/* The card of the current context, or NULL. */
const struct card *context_card(void);
/* Opens every call that needs a context, and a libcuda of that version or later. */
int context_enter(const char *symbol, unsigned since);
/* An attribute that tells of a feature. One that is newer than this libcuda is an invalid value. */
int give_feature(int *value, int attribute, const struct card *card);

#endif
