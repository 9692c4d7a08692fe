/* Prints that many summaries of ended jobs, as the file `ended` has them. */
#include <stdio.h>

#include "base/hash.h"
#include "job/submit/summary.h"

int main(int count, char **words)
{
	SCOPED_TEXT out = { 0 };
	uint64_t total = count == 2 ? scan_decimal(words[1]) : 0;

	for (uint64_t n = 1; n <= total; n++) {
		nanos time = clock_calendar() - (nanos)(total - n) * MINUTE;
		struct job_summary job = { hash_mix(0, n),           JOB_SUCCEEDED,
					   .flags = JOB_IS_DETACHED, .submitted = time - HOUR,
					   .started = time - MINUTE, .ended = time };

		snprintf(job.command, sizeof job.command,
			 "python train.py --config configs/imagenet/resnet50.yaml --seed %u", (unsigned)n);
		job_summary_format(&out, &job);
	}
	return text_write(&out, STDOUT_FILENO) < 0;
}
