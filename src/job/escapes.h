/* Commands that hand their work to a server, which is no descendant and so is not followed by the lease. */
#pragma once

/* A remark on the first such command in this command line, or NULL. */
const char *escape_warning(const char *command_line);
