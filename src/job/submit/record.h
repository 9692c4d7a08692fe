/*
 * A user's own jobs on disk, version 1. They are in the folder jobs-1 of the user's home (home.h):
 *
 *   active/ID    the record of a job that has not ended, or whose keeper could not say that it had
 *   ID.job       the record of one that has
 *   ID.log       its output
 *   ID.list      the tasks of a detached sweep, as they were when it was submitted
 *   ended        the summary of each ID.job again, so that listing them takes one read
 *
 * A record starts with a block that holds its summary. That is rewritten in place, so a disk that has filled
 * still takes the result. The rest never changes: it is words of the form KEY=VALUE, each ending with a NUL.
 *
 * The job and its keeper hold a lock on the record. A record with neither a result nor that lock is a lost
 * job's, unless the process in its summary still runs: a job may close the descriptors that it inherits.
 */
#pragma once

#include "job/submit/summary.h"
#include "machine/machine.h"

/* The keys of a record. The last four may be repeated. */
#define KEY_CWD "cwd="
#define KEY_UMASK "umask="
#define KEY_LOG_FOLDER "logs=" /* of a sweep */
#define KEY_AFTER "after="
#define KEY_AFTER_ANY "after-any="
#define KEY_ARGUMENT "arg=" /* of allot itself, from the command's name on */
#define KEY_VARIABLE "env="

#define JOB_FOLDER_REMEDY "make room there, or set XDG_STATE_HOME to a folder of your own that has some"

struct job_folder {
	struct text path;
	int fd; /* -1 if it does not exist, which reads as empty */
};

#define SCOPED_JOB_FOLDER SCOPED(job_folder_close) struct job_folder
#define NO_JOB_FOLDER ((struct job_folder){ .fd = -1 })

int job_folder_open(struct job_folder *folder, const struct machine *machine, bool create,
		    struct error *error);
void job_folder_close(struct job_folder *folder);
/* The name of one of the job's files within the folder. */
struct label job_file(uint32_t id, const char *suffix);
/* One that no job of this user's has. */
uint32_t job_folder_new_id(const struct job_folder *folder);

struct job_record {
	const struct job_folder *folder;
	struct job_summary summary;
	struct text words;
	int fd;
};

#define SCOPED_JOB_RECORD SCOPED(job_record_close) struct job_record
#define NO_JOB_RECORD ((struct job_record){ .fd = -1 })

/* For a job's keeper. */

void job_record_add(struct job_record *record, const char *key, const char *value);
/* Adds all that it takes to submit the job again: this process's folder, umask, arguments and environment. */
void job_record_add_invocation(struct job_record *record, char *const *arguments);
/* The caller has filled in the folder, the summary and the words. A detached job's record is synced. */
int job_record_create(struct job_record *record, struct error *error);
/* A descriptor with the record's lock, through which nothing can be written; or -1. */
int job_record_lock_copy(const struct job_record *record);
/* Writes the summary as it is now. */
void job_record_update(const struct job_record *record);
/* A sweep's task is pending from its first attempt until it is known that there will be no other. */
void job_record_note_task(const struct job_record *record, uint32_t task, bool is_pending);
/* Records the result, and moves the job to those that have ended. */
PRINTF_LIKE(4)
void job_record_end(struct job_record *record, enum job_state state, int status, const char *detail, ...);
/* For a job that was not accepted after all. */
void job_record_remove(const struct job_record *record);

/* For anybody else. */

/* Reads the summary alone. Fails with errno ENOENT if there is no such job. */
int job_record_open(struct job_record *record, const struct job_folder *folder, uint32_t id,
		    struct error *error);
int job_record_reread(struct job_record *record, struct error *error);
int job_record_read_words(struct job_record *record, struct error *error);
/* Holds off others who would change an ended job's summary, until the record is closed, and rereads it. */
int job_record_claim(struct job_record *record, struct error *error);
/* Until the record is closed, others do not take the job for lost. This process still may. */
void job_record_keep_alive(const struct job_record *record);
void job_record_note_awaited(struct job_record *record);
bool job_record_task_is_pending(const struct job_record *record, uint32_t task);
/* The first value with that key after `previous`, which may be NULL; or NULL. */
const char *job_record_value(const struct job_record *record, const char *key, const char *previous);
void job_record_close(struct job_record *record);
