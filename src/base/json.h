/* Writing JSON. Inside an array the key is NULL. Each element of an outer array gets a line of its own. */
#pragma once

#include "base/text.h"

struct json {
	struct text *out;
	unsigned depth;
	bool needs_comma;
};

/* `bracket` is '{' or '['; and then '}' or ']'. */
void json_open(struct json *json, const char *key, char bracket);
void json_close(struct json *json, char bracket);

/* NULL and the empty string, UNKNOWN, and a negative index all mean "not known", and are written as null. */
void json_string(struct json *json, const char *key, const char *value);
void json_number(struct json *json, const char *key, uint64_t value);
void json_index(struct json *json, const char *key, int64_t value);
void json_real(struct json *json, const char *key, double value);
/* With as many digits as it takes to read the same number back. */
void json_exact_real(struct json *json, const char *key, double value);
void json_bool(struct json *json, const char *key, bool value);
