#include "base/bitset.h"

#include "base/scan.h"

#define WORD_COUNT (BITSET_SIZE / 64)

int bitset_next(const struct bitset *set, int from)
{
	static const struct bitset none;

	if (from >= BITSET_SIZE)
		return -1;

	int word = from / 64;
	uint64_t bits = set->words[word] & ~UINT64_C(0) << (from % 64);

	/* Most sets have no member past their first word, and memcmp sees that much faster than a loop. */
	if (!bits && memcmp(set->words + word + 1, &none, (WORD_COUNT - word - 1) * sizeof bits) == 0)
		return -1;
	while (!bits)
		bits = set->words[++word];
	return word * 64 + __builtin_ctzll(bits);
}

size_t bitset_count(const struct bitset *set)
{
	size_t count = 0;

	for (size_t i = 0; i < WORD_COUNT; i++)
		if (set->words[i])
			count += __builtin_popcountll(set->words[i]);
	return count;
}

bool bitset_is_empty(const struct bitset *set)
{
	return bitset_next(set, 0) < 0;
}

bool bitset_intersects(const struct bitset *a, const struct bitset *b)
{
	for (size_t i = 0; i < WORD_COUNT; i++)
		if (a->words[i] & b->words[i])
			return true;
	return false;
}

void bitset_intersect(struct bitset *set, const struct bitset *with)
{
	for (size_t i = 0; i < WORD_COUNT; i++)
		set->words[i] &= with->words[i];
}

void bitset_unite(struct bitset *set, const struct bitset *with)
{
	for (size_t i = 0; i < WORD_COUNT; i++)
		set->words[i] |= with->words[i];
}

void bitset_subtract(struct bitset *set, const struct bitset *these)
{
	for (size_t i = 0; i < WORD_COUNT; i++)
		set->words[i] &= ~these->words[i];
}

static bool skip(const char **cursor, char expected)
{
	if (**cursor != expected)
		return false;
	++*cursor;
	return true;
}

static bool at_line_end(const char *cursor)
{
	return *cursor == '\0' || *cursor == '\n';
}

struct bitset bitset_from_list(const char *list)
{
	struct bitset set = { 0 };
	uint64_t first;

	do {
		if (!scan_digits(&list, 10, &first))
			return (struct bitset){ 0 };

		uint64_t last = first;

		if (skip(&list, '-') && !scan_digits(&list, 10, &last))
			return (struct bitset){ 0 };
		for (uint64_t bit = first; bit <= last && bit < BITSET_SIZE; bit++)
			bitset_add(&set, bit);
	} while (skip(&list, ','));
	return at_line_end(list) ? set : (struct bitset){ 0 };
}

struct bitset bitset_from_mask(const char *mask)
{
	struct bitset set = { 0 };
	size_t group = 0; /* the leftmost group of 32 bits is the highest */
	uint64_t bits;

	for (const char *at = mask; at && *at; at++)
		group += *at == ',';
	do {
		if (!scan_digits(&mask, 16, &bits) || bits > UINT32_MAX)
			return (struct bitset){ 0 };
		if (group / 2 < WORD_COUNT)
			set.words[group / 2] |= bits << (group % 2 * 32);
		group--;
	} while (skip(&mask, ','));
	return at_line_end(mask) ? set : (struct bitset){ 0 };
}

void bitset_format(struct text *out, const struct bitset *set)
{
	const char *separator = "";

	for (int first = bitset_next(set, 0); first >= 0; separator = ",") {
		int last = first;

		while (last + 1 < BITSET_SIZE && bitset_has(set, last + 1))
			last++;
		text_printf(out, "%s%d", separator, first);
		if (last > first)
			text_printf(out, "-%d", last);
		first = bitset_next(set, last + 1);
	}
}
