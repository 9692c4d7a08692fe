#include "kubelet/status_log.h"

#include "base/log.h"
#include "base/screen.h"

void status_log_add(struct status_log *log, const char *format, ...)
{
	SCOPED_TEXT text = { 0 };
	va_list args;

	va_start(args, format);
	text_vprintf(&text, format, args);
	va_end(args);

	const char *sentence = text_string(&text);

	if (!names_has(&log->previous, sentence) && !names_has(&log->current, sentence))
		log_line(sentence);
	names_add_once(&log->current, sentence);
}

void status_log_error(struct status_log *log, const struct error *error)
{
	SCOPED_TEXT sentence = { 0 };

	error_format(&sentence, error);
	status_log_add(log, "%s", text_string(&sentence));
}

void status_log_end_round(struct status_log *log)
{
	names_free(&log->previous);
	*log = (struct status_log){ .previous = log->current };
}

void status_log_free(struct status_log *log)
{
	names_free(&log->previous);
	names_free(&log->current);
}
