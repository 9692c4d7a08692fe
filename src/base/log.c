#include "base/log.h"

#include "base/escape.h"

static void (*remark_sink)(const char *line);

void remarks_divert(void (*sink)(const char *line))
{
	remark_sink = sink;
}

void remark_sentence(const char *sentence)
{
	SCOPED_TEXT line = { 0 };

	text_add(&line, "allot: ");
	escape_terminal(&line, sentence);
	text_add_char(&line, '\n');
	if (remark_sink)
		remark_sink(text_string(&line));
	else
		text_write(&line, STDERR_FILENO);
}

void remark(const char *format, ...)
{
	SCOPED_TEXT sentence = { 0 };
	va_list args;

	va_start(args, format);
	text_vprintf(&sentence, format, args);
	va_end(args);
	remark_sentence(text_string(&sentence));
}

void remark_error(const struct error *error)
{
	SCOPED_TEXT sentence = { 0 };

	error_spell(&sentence, error);
	remark_sentence(text_string(&sentence));
}

int print_result(const struct text *result)
{
	if (text_write(result, STDOUT_FILENO) == 0)
		return EXIT_SUCCESS;
	remark("cannot write the output: %s", strerror(errno));
	return EXIT_FAILURE;
}
