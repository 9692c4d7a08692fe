/* What --help prints. */
#pragma once

#include "cli/subcommands.h"

void help_add_overview(struct text *out);
void help_add_command(struct text *out, const struct subcommand *command);
