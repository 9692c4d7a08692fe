#include "kubelet/notices.h"

#include "base/log.h"
#include "base/screen.h"

void notice(struct notices *notices, const char *format, ...)
{
	SCOPED_TEXT text = { 0 };
	va_list args;

	va_start(args, format);
	text_vprintf(&text, format, args);
	va_end(args);

	const char *sentence = text_string(&text);

	if (!names_has(&notices->said, sentence) && !names_has(&notices->holding, sentence))
		log_line(sentence);
	names_add_once(&notices->holding, sentence);
}

void notice_error(struct notices *notices, const struct error *error)
{
	SCOPED_TEXT sentence = { 0 };

	error_format(&sentence, error);
	notice(notices, "%s", text_string(&sentence));
}

void notices_turn(struct notices *notices)
{
	names_free(&notices->said);
	*notices = (struct notices){ .said = notices->holding };
}

void notices_free(struct notices *notices)
{
	names_free(&notices->said);
	names_free(&notices->holding);
}
