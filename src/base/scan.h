/*
 * Parsing numbers and "key value" lines. Every function treats NULL as empty input, so a missing file only
 * leaves one field unknown.
 */
#pragma once

#include "base/util.h"

/* Stands for a number that is not known. It differs from 0, which is a valid value. */
#define UNKNOWN UINT64_MAX

/* Reads digits in base 10 or 16, with no sign or blank before them, and moves the cursor past them. */
bool scan_digits(const char **cursor, unsigned base, uint64_t *value);
/* The next blank-separated decimal on this line, or UNKNOWN. */
uint64_t scan_next(const char **cursor);
/* The decimal, or the hexadecimal with an optional 0x, that a value starts with; or UNKNOWN. */
uint64_t scan_decimal(const char *value);
uint64_t scan_hex(const char *value);
/* Whether the whole string is one decimal number. */
bool scan_whole(const char *string, uint64_t *value);
/* Whether the whole string is one finite number, such as -2, .5 or 1e-3. */
bool scan_real(const char *string, double *value);

/* The value on the first line with the key: the text after the key and its blanks, colon or equals sign. */
const char *scan_field(const char *lines, const char *key);
/* The start of the following line, or NULL. */
const char *scan_next_line(const char *position);
/* Copies up to the end of the line, less trailing blanks. Leaves the target alone if nothing is there. */
void scan_copy_line(char *to, size_t size, const char *value);
/* The text after the next comma, or NULL. Used to loop over a comma-separated list. */
const char *scan_next_item(const char *item);
/* Copies an item of such a list, less its leading blanks. */
void scan_copy_item(char *to, size_t size, const char *item);
/* Cuts off and returns the text up to the next empty line. NULL at the end. */
char *scan_paragraph(char **cursor);

#define COPY_LINE(array, value) scan_copy_line(array, sizeof(array), value)
#define COPY_ITEM(array, item) scan_copy_item(array, sizeof(array), item)
