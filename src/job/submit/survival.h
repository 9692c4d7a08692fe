/* What may end a detached job although it has left the terminal. */
#pragma once

#include "lease/context.h"

/* Logs a warning, with its remedy, for each such thing. */
void survival_warn(struct context *context, const char *command_name);
