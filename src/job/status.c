#include "job/status.h"

#include <stdio.h>

#include "base/scan.h"

#define SIGNAL_WORD "signal-"

static const char *const status_words[] = {
	[STATUS_RUNNING] = "running", [STATUS_TIMEOUT] = "timeout",         [STATUS_CANCELLED] = "cancelled",
	[STATUS_LOST] = "lost",       [STATUS_INTERRUPTED] = "interrupted", [STATUS_DROPPED] = "dropped",
};

struct label status_word(struct status status)
{
	struct label word;

	if (status_words[status.kind])
		COPY(word.text, status_words[status.kind]);
	else
		snprintf(word.text, sizeof word.text, "%s%u",
			 status.kind == STATUS_SIGNALLED ? SIGNAL_WORD : "", status.code);
	return word;
}

void status_describe(struct text *out, struct status status)
{
	if (status.kind == STATUS_EXITED)
		text_printf(out, "exit %u", status.code);
	else if (status.kind == STATUS_SIGNALLED)
		text_printf(out, "signal %u (%s)", status.code, strsignal(status.code));
	else
		text_add(out, status_word(status).text);
}

struct status status_parse(const char *word)
{
	const char *signal = after_prefix(word, SIGNAL_WORD);
	uint64_t code;

	if (scan_whole(signal ?: word, &code) && code <= UINT8_MAX)
		return (struct status){ signal ? STATUS_SIGNALLED : STATUS_EXITED, code };
	for (size_t kind = 0; kind < ARRAY_SIZE(status_words); kind++)
		if (status_words[kind] && equal(word, status_words[kind]))
			return (struct status){ kind, 0 };
	return (struct status){ STATUS_NONE, 0 };
}
