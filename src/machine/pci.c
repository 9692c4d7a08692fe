#include "machine/pci.h"

#include <ctype.h>
#include <stdio.h>

#define CLASS_DISPLAY 0x03
#define CLASS_ACCELERATOR 0x12
#define CLASS_UNASSIGNED 0xff /* where TPUs are */

struct pci_address pci_at(uint32_t domain, uint16_t location)
{
	struct pci_address address = { .domain = domain, .location = location };

	snprintf(address.text, sizeof address.text, "%04x:%02x:%02x.%x", domain, location >> 8,
		 location >> 3 & 0x1f, location & 7);
	return address;
}

struct pci_address pci_parse(const char *string)
{
	static const struct {
		uint64_t largest;
		char end;
	} fields[] = { { UINT32_MAX, ':' }, { 0xff, ':' }, { 0x1f, '.' }, { 7, '\0' } };
	uint64_t values[ARRAY_SIZE(fields)];

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++, string++) {
		if (!scan_digits(&string, 16, &values[i]) || values[i] > fields[i].largest)
			return (struct pci_address){ 0 };
		if ((isspace((unsigned char)*string) ? '\0' : *string) != fields[i].end)
			return (struct pci_address){ 0 };
	}
	return pci_at(values[0], values[1] << 8 | values[2] << 3 | values[3]);
}

int pci_compare(const struct pci_address *a, const struct pci_address *b)
{
	if (pci_known(a) != pci_known(b))
		return pci_known(a) ? -1 : 1;
	return COMPARE(a->domain, b->domain) ?: COMPARE(a->location, b->location);
}

static uint64_t class_of(const struct machine *machine, const struct pci_address *address)
{
	return machine_hex(machine, PCI_DEVICES "/%s/class", address->text) >> 16;
}

bool pci_is_gpu(const struct machine *machine, const struct pci_address *address)
{
	uint64_t class = class_of(machine, address);

	return class == CLASS_DISPLAY || class == CLASS_ACCELERATOR || class == CLASS_UNASSIGNED;
}

static struct pci_card describe(const struct machine *machine, const struct pci_address *address)
{
	SCOPED_MEMORY char *driver = machine_read_link(machine, PCI_DEVICES "/%s/driver", address->text);
	struct pci_card card = {
		.address = *address,
		.vendor = machine_hex(machine, PCI_DEVICES "/%s/vendor", address->text),
		.model = machine_hex(machine, PCI_DEVICES "/%s/device", address->text),
		.displays = class_of(machine, address) == CLASS_DISPLAY,
	};

	if (driver)
		COPY(card.driver, basename(driver));
	return card;
}

struct pci_card *pci_find_bound(const struct machine *machine, const char *const *drivers, size_t *count)
{
	struct pci_card *cards = NULL;

	*count = 0;
	for (; *drivers; drivers++) {
		SCOPED_NAMES names = machine_list(machine, "/sys/bus/pci/drivers/%s", *drivers);

		for (size_t i = 0; i < names.count; i++) {
			struct pci_address address = pci_parse(names.items[i]);

			if (pci_known(&address) && APPEND(cards, *count))
				cards[*count - 1] = describe(machine, &address);
		}
	}
	return cards;
}

struct pci_card *pci_find_gpus(const struct machine *machine, size_t *count)
{
	SCOPED_NAMES names = machine_list(machine, PCI_DEVICES);
	struct pci_card *cards = NULL;

	*count = 0;
	for (size_t i = 0; i < names.count; i++) {
		struct pci_address address = pci_parse(names.items[i]);

		if (pci_known(&address) && pci_is_gpu(machine, &address) && APPEND(cards, *count))
			cards[*count - 1] = describe(machine, &address);
	}
	return cards;
}

static unsigned count_slashes(const char *string)
{
	unsigned count = 0;

	for (; *string; string++)
		count += *string == '/';
	return count;
}

struct pci_distance pci_distance(const char *path_a, const char *path_b)
{
	const char *a = path_a ? strstr(path_a, "/pci") : NULL;
	const char *b = path_b ? strstr(path_b, "/pci") : NULL;
	struct pci_distance distance = { 0 };

	if (!a || !b)
		return distance;
	for (a++, b++; *a && *a == *b; a++, b++)
		distance.shared += *a == '/';
	distance.apart = MAX(count_slashes(a), count_slashes(b));
	return distance;
}
