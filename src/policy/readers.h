/* The values of a request's options, for the command and the library alike. Each is stored in the field
 * given. */
#pragma once

#include "base/error.h"

int read_text(void *field, const char *value, struct error *error);    /* const char *, not copied */
int read_size(void *field, const char *value, struct error *error);    /* uint64_t */
int read_booking(void *field, const char *value, struct error *error); /* uint64_t, above 0 */
int read_gpus(void *field, const char *value, struct error *error);    /* struct request */
int read_vendor(void *field, const char *value, struct error *error);  /* const char * */
int read_needs(void *field, const char *value, struct error *error);   /* struct needs, added to */
int read_ids(void *field, const char *value, struct error *error);     /* enum id_style */

/* The position of the value among the choices, which end with a NULL; or -1. */
int read_choice(const char *value, const char *what, const char *const *choices, struct error *error);
