#include "base/json.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/escape.h"
#include "base/scan.h"

static void start_value(struct json *json, const char *key)
{
	if (json->needs_comma)
		text_add_char(json->out, ',');
	if (json->depth == 2 && !key)
		text_add(json->out, "\n  ");
	else if (json->needs_comma)
		text_add_char(json->out, ' ');
	if (key) {
		escape_json(json->out, key);
		text_add(json->out, ": ");
	}
	json->needs_comma = true;
}

void json_open(struct json *json, const char *key, char bracket)
{
	start_value(json, key);
	text_add_char(json->out, bracket);
	json->depth++;
	json->needs_comma = false;
}

void json_close(struct json *json, char bracket)
{
	text_add_char(json->out, bracket);
	json->needs_comma = true;
	if (--json->depth == 0)
		text_add_char(json->out, '\n');
}

void json_string(struct json *json, const char *key, const char *value)
{
	start_value(json, key);
	if (value && *value)
		escape_json(json->out, value);
	else
		text_add(json->out, "null");
}

void json_number(struct json *json, const char *key, uint64_t value)
{
	start_value(json, key);
	if (value == UNKNOWN)
		text_add(json->out, "null");
	else
		text_printf(json->out, "%" PRIu64, value);
}

void json_index(struct json *json, const char *key, int64_t value)
{
	json_number(json, key, value < 0 ? UNKNOWN : (uint64_t)value);
}

void json_real(struct json *json, const char *key, double value)
{
	start_value(json, key);
	text_printf(json->out, "%.14g", value);
}

void json_exact_real(struct json *json, const char *key, double value)
{
	char digits[32];

	snprintf(digits, sizeof digits, "%.15g", value);
	if (strtod(digits, NULL) != value)
		snprintf(digits, sizeof digits, "%.17g", value);
	start_value(json, key);
	text_add(json->out, digits);
}

void json_bool(struct json *json, const char *key, bool value)
{
	start_value(json, key);
	text_add(json->out, value ? "true" : "false");
}
