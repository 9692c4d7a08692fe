#include "base/log.h"

#include "base/escape.h"

static void (*log_sink)(const char *line);

void log_divert(void (*sink)(const char *line))
{
	log_sink = sink;
}

void log_line(const char *sentence)
{
	SCOPED_TEXT line = { 0 };

	text_add(&line, "allot: ");
	escape_terminal(&line, sentence);
	text_add_char(&line, '\n');
	if (log_sink)
		log_sink(text_string(&line));
	else
		text_write(&line, STDERR_FILENO);
}

void log_message(const char *format, ...)
{
	SCOPED_TEXT sentence = { 0 };
	va_list args;

	va_start(args, format);
	text_vprintf(&sentence, format, args);
	va_end(args);
	log_line(text_string(&sentence));
}

void log_error(const struct error *error)
{
	SCOPED_TEXT sentence = { 0 };

	error_format(&sentence, error);
	log_line(text_string(&sentence));
}

int print_result(const struct text *result)
{
	if (text_write(result, STDOUT_FILENO) == 0)
		return EXIT_SUCCESS;
	log_message("cannot write the output: %s", strerror(errno));
	return EXIT_FAILURE;
}
