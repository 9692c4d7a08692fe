/* Leases on the devices that an apply is about to change, so that no job is given one meanwhile. */
#pragma once

#include "device/mig.h"
#include "lease/lease.h"

struct hold;

struct holds {
	const struct context *context;
	struct hold *first;
};

#define SCOPED_HOLDS SCOPED(holds_release) struct holds

/* Each fails at once if a job has the device. Masks do not count: hidden devices are changed too. */
int hold_whole_card(struct holds *holds, const struct mig_card *card, struct error *error);
/* Against another apply. Jobs on the card's partitions go on. */
int hold_layout(struct holds *holds, const struct mig_card *card, struct error *error);
/* Every device that the GPU instance with this id has, or may be given. */
int hold_instance(struct holds *holds, const struct mig_card *card, unsigned id, unsigned slices,
		  struct error *error);
void holds_release(struct holds *holds);
