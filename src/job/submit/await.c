#include "job/submit/await.h"

#include <poll.h>
#include <sys/stat.h>

#include "base/process.h"

#define POLL_PERIOD (200 * MILLISECOND)
/* Where the keeper's end can be waited for, this only guards against the unforeseen. */
#define LONGEST_SLEEP MINUTE

bool job_keeper_is_there(const struct job_record *record)
{
	struct stat status;

	return fstat(record->fd, &status) == 0 &&
	       process_has_open(record->summary.keeper, status.st_dev, status.st_ino);
}

void job_sleep_on(const struct job_record *record, int fd, nanos deadline)
{
	SCOPED_FD keeper = process_open(record->summary.keeper);
	/* Checked after the process is opened, since its pid may be another's by now. */
	bool can_wait = keeper >= 0 && job_keeper_is_there(record);
	struct pollfd sources[] = { { .fd = fd, .events = POLLIN },
				    { .fd = can_wait ? keeper : -1, .events = POLLIN } };

	poll(sources, ARRAY_SIZE(sources),
	     poll_timeout(MIN(deadline, deadline_after(can_wait ? LONGEST_SLEEP : POLL_PERIOD))));
}
