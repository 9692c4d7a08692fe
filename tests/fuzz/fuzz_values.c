/* Single values, from sysfs and from people. What is read and written again reads the same. */
#include "base/escape.h"
#include "base/quantity.h"
#include "fuzz.h"

static void check_set(struct bitset set)
{
	SCOPED_TEXT list = { 0 };

	bitset_format(&list, &set);

	struct bitset again = bitset_from_list(text_string(&list));

	REQUIRE(memcmp(&set, &again, sizeof set) == 0);
}

void fuzz(const char *bytes, size_t size)
{
	struct pci_address address = pci_parse(bytes);
	struct pci_address again = pci_parse(address.text);
	SCOPED_TEXT printable = { 0 };
	struct error error;
	uint64_t amount;
	nanos duration;

	REQUIRE(pci_compare(&address, &again) == 0);
	pci_distance(bytes, bytes + size / 2);
	check_set(bitset_from_list(bytes));
	check_set(bitset_from_mask(bytes));
	format_size(scan_decimal(bytes));
	format_size(scan_hex(bytes));
	if (parse_size(bytes, &amount, &error) == 0)
		REQUIRE(amount != UNKNOWN);
	if (parse_duration(bytes, &duration, &error) == 0)
		REQUIRE(duration >= 0 && deadline_after(duration) > 0 && format_duration(duration).text[0]);
	escape_terminal(&printable, bytes);
	REQUIRE(!strpbrk(text_string(&printable), "\033\n\r"));
}
