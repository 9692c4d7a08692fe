/* Reading a list of indices and ids, as --device takes it. Pure. */
#pragma once

#include "base/bitset.h"
#include "base/error.h"
#include "device/inventory.h"

/* The inventory positions of the devices that a list names. An unusable one can be named by its id. */
int device_list_parse(struct bitset *named, const char *list, const struct inventory *inventory,
		      struct error *error);
