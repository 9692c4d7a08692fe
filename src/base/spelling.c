#include "base/spelling.h"

#include <ctype.h>
#include <stdio.h>

#define LONGEST_WORD 40

static bool same_letter(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/*
 * How many letters must be added, dropped, changed or swapped with a neighbour to turn one word into the
 * other.
 */
static size_t edit_distance(const char *a, const char *b)
{
	size_t rows = strnlen(a, LONGEST_WORD);
	size_t columns = strnlen(b, LONGEST_WORD);
	uint8_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = { 0 };

	for (size_t i = 0; i <= rows; i++) {
		for (size_t j = 0; j <= columns; j++) {
			if (i == 0 || j == 0) {
				cost[i][j] = i + j;
				continue;
			}

			int best = cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]);

			best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
			if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
			    same_letter(a[i - 2], b[j - 1]))
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[rows][columns];
}

static const char *without_dashes(const char *word)
{
	return word + strspn(word, "-");
}

bool spelling_offer(struct spelling *spelling, const char *choice)
{
	if (equal(spelling->word, choice))
		return true;

	const char *word = without_dashes(spelling->word);
	size_t distance = edit_distance(word, without_dashes(choice));
	size_t used = strlen(spelling->choices);

	/* An abbreviation counts as a single typo. */
	if (strlen(word) >= 2 && after_prefix(without_dashes(choice), word))
		distance = MIN(distance, 1);
	if (!spelling->nearest || distance < spelling->distance) {
		spelling->nearest = choice;
		spelling->distance = distance;
	}
	snprintf(spelling->choices + used, sizeof spelling->choices - used, "%s%s", used ? ", " : "", choice);
	return false;
}

bool spelling_is_near(const struct spelling *spelling)
{
	return spelling->nearest && spelling->distance <= (strlen(without_dashes(spelling->word)) + 2) / 3;
}

int spelling_fail(const struct spelling *spelling, const char *what, struct error *error)
{
	if (spelling_is_near(spelling))
		return fail(error, ERROR_INPUT, NULL, "unknown %s '%.80s'; did you mean '%s'?", what,
			    spelling->word, spelling->nearest);
	return fail(error, ERROR_INPUT, NULL, "unknown %s '%.80s'; choose from %s", what, spelling->word,
		    spelling->choices);
}
