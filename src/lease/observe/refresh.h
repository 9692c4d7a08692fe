/* Keeping a context's inventory true while cards are lost, come back and are repartitioned. */
#pragma once

#include "lease/context.h"

/*
 * Discovers again. The new inventory replaces the old, unless it was made without a library that the old had.
 * Fails with ERROR_BUSY if the machine's heartbeat gives up.
 */
int refresh_inventory(struct context *context, struct error *error);
/* The latest discovery, which is the inventory unless that was kept. */
const struct inventory *refresh_latest(const struct context *context);
/*
 * During an update: tells other processes what the latest discovery found. A monitor gives its name, and
 * others 0.
 */
void refresh_publish(struct context *context, uint64_t monitor);

/* Whether no process has checked the inventory within that time, or somebody has seen the devices change. */
bool refresh_is_older(const struct context *context, nanos longest_age);
/* Whether the inventory is recent enough to number a job's devices by. */
bool refresh_is_current(const struct context *context);
/* Whether an index may mean another device by the time that a job uses it. */
bool refresh_doubts_numbering(const struct context *context);
/* Reads the machine, but keeps the inventory. Names one of the devices that has failed; false if none has. */
bool refresh_describe_loss(struct text *out, struct context *context, const struct bitset *devices);
/* The usable devices, less those outside the inherited masks, and those that files show to be gone. */
struct bitset refresh_allowed_devices(const struct context *context);
/*
 * During an update. Removes the partitions if the devices have changed since the inventory, and the latest
 * reading lacked a library. Such a reading cannot tell a partition from a new one that has its numbers.
 */
void refresh_drop_unconfirmed(const struct context *context, struct bitset *devices);

void refresh_free(struct refresh_state *state);
