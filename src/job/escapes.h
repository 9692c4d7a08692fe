/*
 * Commands that hand their work to a server, which is no descendant and so is not followed by the lease, and
 * commands that discard the lease's variables.
 */
#pragma once

/* A warning about the first such command that this command line runs, or NULL. */
const char *escape_warning(const char *command_line);
