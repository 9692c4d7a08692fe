/* Reads a configuration of "key = value" lines and [sections], however an editor has saved it. */
#pragma once

#include "base/error.h"
#include "base/text.h"

struct ini {
	char *rest;
	size_t line;       /* the number of the latest line, from 1 */
	bool has_commands; /* for a shell, so '#' starts a comment only at the start of a line */
};

/* Decodes a file's bytes in place, and the functions below change them further. `path` is for messages. */
int ini_open(struct ini *ini, char *text, size_t length, const char *path, struct error *error);
/* The next line that is not empty, without its comment and outer blanks. NULL at the end. */
char *ini_next(struct ini *ini);

/* Splits a setting. The key is put in lower case, with dashes between its words. Quotes are taken off. */
int ini_split(char *line, char **key, char **value, struct error *error);
/* Splits a line "[TYPE NAME]", and puts both in lower case. Either may be empty. */
int ini_split_header(char *line, char **type, char **name, struct error *error);

/* Adds a line from which ini_split reads that key and value again. */
void ini_add_setting(struct text *out, const char *key, const char *value);
