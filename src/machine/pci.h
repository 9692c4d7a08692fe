/* What sysfs says of a PCI device, whoever made it. */
#pragma once

#include "base/bitset.h"
#include "machine/machine.h"

#define PCI_DEVICES "/sys/bus/pci/devices"

struct pci_address {
	uint32_t domain;
	uint16_t location; /* bus << 8 | device << 3 | function */
	char text[18];     /* in sysfs's format; empty if the address is unknown */
};

struct pci_address pci_at(uint32_t domain, uint16_t location);
/* Takes either case and any width of domain. Anything else gives the unknown address. */
struct pci_address pci_parse(const char *string);
/* In bus order, unknown addresses last. */
int pci_compare(const struct pci_address *a, const struct pci_address *b);

static inline bool pci_known(const struct pci_address *address)
{
	return address->text[0] != '\0';
}

static inline bool pci_same(const struct pci_address *a, const struct pci_address *b)
{
	return pci_known(a) && equal(a->text, b->text);
}

struct pci_card {
	struct pci_address address;
	uint16_t vendor;
	uint16_t model;
	bool displays;   /* its PCI class is a display controller */
	char driver[32]; /* empty if none is bound */
};

/*
 * Whether the PCI class of the function at this address is one that a GPU or accelerator can have. A card's
 * audio function is not.
 */
bool pci_is_gpu(const struct machine *machine, const struct pci_address *address);
/* All functions that pass pci_is_gpu, for the caller to free. It reads hundreds of files. */
struct pci_card *pci_find_gpus(const struct machine *machine, size_t *count);
/* The functions of any class bound to one of `drivers`, which end with a NULL. Cheap if there are none. */
struct pci_card *pci_find_bound(const struct machine *machine, const char *const *drivers, size_t *count);

/* How many bridges, the host's included, lie above both devices; and how many lie above only one of them. */
struct pci_distance {
	unsigned shared;
	unsigned apart;
};

/* The arguments are the targets of two links in PCI_DEVICES. */
struct pci_distance pci_distance(const char *path_a, const char *path_b);
