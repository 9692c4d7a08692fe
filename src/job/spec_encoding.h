/* A job spec as bytes, for sending to a keeper. An option that has its default is left out. */
#pragma once

#include "job/spec.h"

/* Adds "NAME=VALUE" for each option, an empty word, and the arguments. Each word ends with a NUL. */
void job_spec_encode(struct text *out, const struct job_spec *spec);
/* The spec points into the bytes. */
int job_spec_decode(struct job_spec *spec, const char *bytes, size_t size, struct error *error);
