/* What a driver says of its cards' health, to one who keeps asking. */
#pragma once

#include "device/inventory.h"

/* An error that a card has raised. */
struct health_event {
	struct pci_address card;
	unsigned first_partition; /* it concerns the devices whose `partition` is between these */
	unsigned last_partition;
	unsigned code;
	bool is_critical; /* the vendor advises more than starting the application again */
};

struct device_health {
	struct health_event *events; /* since the last asking */
	size_t event_count;
	/* The cards of which the driver knows whether they need a reset. */
	struct condition {
		struct pci_address card;
		bool needs_reset;
	} * conditions;
	size_t condition_count;
	char events_error[160]; /* why some alarms cannot be heard; or empty */
	uint64_t digest;        /* changes with the cards, their state and their partitions */
};

static inline bool health_event_concerns(const struct health_event *event, const struct device *device)
{
	return pci_same(&event->card, &device->pci) && event->first_partition <= device->partition &&
	       device->partition <= event->last_partition;
}

static inline void device_health_free(struct device_health *health)
{
	free(health->events);
	free(health->conditions);
	*health = (struct device_health){ 0 };
}
