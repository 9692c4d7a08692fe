/* What the #SBATCH lines of a job script ask for. allot does not obey them. */
#pragma once

#include "base/text.h"
#include "policy/request.h"

struct batch_script {
	uint64_t gpus;     /* on one node */
	uint64_t minutes;  /* or 0 */
	struct text array; /* its indices, as words for a shell; empty if it is no array */
	uint64_t at_once;  /* of the array's tasks; or 0 */
};

/* The file that a command like ./job.sh or bash job.sh runs; or NULL. */
const char *batch_script_path(char *const *words);

/* No path, a file that cannot be read, or one that is no such script, asks for nothing. Free `array`. */
struct batch_script batch_script_read(const char *path);

bool batch_script_lacks_gpus(const struct batch_script *script, const struct request *request);
