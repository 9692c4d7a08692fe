/* Finding the ledger's file, and taking turns at it. */
#include "lease/state/ledger.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "base/lock.h"
#include "base/process.h"
#include "lease/state/records.h"

#define ROOM_REMEDY "make room there, or set ALLOT_STATE_DIR for everyone who shares these GPUs"

struct ledger ledger_for(const struct machine *machine)
{
	struct ledger ledger = { .folder = folder_choose(), .name = "ledger", .fd = -1, .details_fd = -1 };

	if (machine_is_simulated(machine))
		snprintf(ledger.name, sizeof ledger.name, "simulated-%016" PRIx64,
			 hash_string(0, machine->name));
	return ledger;
}

void ledger_forget(struct ledger *ledger)
{
	free(MOVE(ledger->devices));
	free(MOVE(ledger->leases));
	ledger->header.device_count = ledger->header.lease_count = 0;
}

void ledger_close_file(struct ledger *ledger)
{
	ledger_forget(ledger);
	close_fd(&ledger->fd);
	close_fd(&ledger->details_fd);
}

void ledger_close(struct ledger *ledger)
{
	ledger_close_file(ledger);
	close_fd(&ledger->folder.fd);
}

/* To a reader that takes no lock, a record in the middle of being written looks damaged. */
static int load_unlocked(struct ledger *ledger, struct error *error)
{
	int result = records_load(ledger, error);

	for (int attempt = 0; result > 0 && ledger->fd >= 0 && attempt < 3; attempt++) {
		clock_sleep(100 * MICROSECOND);
		result = records_load(ledger, error);
	}
	return MIN(result, 0);
}

static bool is_current(const struct ledger *ledger)
{
	char path[PATH_MAX];
	struct stat status;

	snprintf(path, sizeof path, "%s/%s", ledger->folder.path, ledger->name);
	return ledger->fd >= 0 && lstat(path, &status) == 0 && status.st_dev == ledger->device &&
	       status.st_ino == ledger->inode;
}

static void open_details(struct ledger *ledger)
{
	char name[NAME_MAX];
	struct stat status;

	close_fd(&ledger->details_fd);
	snprintf(name, sizeof name, "%s.details", ledger->name);
	if (ledger->fd >= 0)
		ledger->details_fd = ledger->read_only ? folder_open_existing(&ledger->folder, name, &status)
						       : folder_open_shared(&ledger->folder, name, &status,
									    &(struct error){ 0 });
}

static bool details_were_deleted(const struct ledger *ledger)
{
	struct stat status;

	return fstat(ledger->details_fd, &status) == 0 && status.st_nlink == 0;
}

static void use_file(struct ledger *ledger, int fd, const struct stat *status, bool read_only)
{
	close_fd(&ledger->fd);
	ledger->fd = fd;
	ledger->device = status->st_dev;
	ledger->inode = status->st_ino;
	ledger->read_only = read_only;
	open_details(ledger);
}

int ledger_read(struct ledger *ledger, struct error *error)
{
	struct stat status = { 0 };

	if (is_current(ledger))
		return load_unlocked(ledger, error);

	int fd = folder_open(&ledger->folder, false, error) < 0
			 ? -1
			 : folder_open_existing(&ledger->folder, ledger->name, &status);

	if (fd < 0 && errno == EACCES)
		return fail_errno(error, "have its owner open it to all", "cannot read the lease state in %s",
				  ledger->folder.path);
	use_file(ledger, fd, &status, true);
	return load_unlocked(ledger, error);
}

bool ledger_peek(const struct ledger *ledger, int slot, struct ledger_header *header,
		 struct lease_record *record)
{
	return is_current(ledger) && records_peek(ledger->fd, slot, header, record);
}

/* Updating. */

static int reopen(struct ledger *ledger, struct error *error)
{
	struct stat status = { 0 };
	int fd = -1;

	/* The folder may be deleted between the two steps. */
	for (int attempt = 0; fd < 0 && attempt < 3 && (attempt == 0 || errno == ENOENT); attempt++)
		if (folder_open(&ledger->folder, true, error) == 0)
			fd = folder_open_shared(&ledger->folder, ledger->name, &status, error);
	use_file(ledger, fd, &status, false);
	return fd < 0 ? -1 : 0;
}

static int name_updater(const struct ledger *ledger, struct error *error)
{
	struct span held = { 0 };
	struct process updater = { .name = "a process" };

	lock_find(ledger->fd, (struct span){ 0, 1 }, &held);
	process_read(&updater, (pid_t)(held.length - 1));
	return fail(error, ERROR_BUSY, "continue it (kill -CONT) or end it",
		    "%s (pid %d) %s while updating %s/%s", updater.name, (pid_t)(held.length - 1),
		    updater.state == 'T' ? "was stopped" : "is stuck", ledger->folder.path, ledger->name);
}

/* Returns 1 if another is updating. */
static int try_to_begin(struct ledger *ledger, struct error *error)
{
	sigset_t all;

	if ((ledger->read_only || !is_current(ledger)) && reopen(ledger, error) < 0)
		return -1;
	if (details_were_deleted(ledger))
		open_details(ledger);
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &ledger->earlier_mask);
	if (lock_take(ledger->fd, (struct span){ 0, getpid() + 1 }) == 0)
		return 0;

	int result = errno == EAGAIN ? 1
				     : fail_errno(error, "keep the state folder on a local file system",
						  "cannot lock %s/%s", ledger->folder.path, ledger->name);

	sigprocmask(SIG_SETMASK, &ledger->earlier_mask, NULL);
	return result;
}

static void finish(struct ledger *ledger)
{
	ledger->updating = false;
	lock_drop(ledger->fd, (struct span){ 0, LOCKS_OF_SLOTS });
}

int ledger_begin(struct ledger *ledger, nanos deadline, struct error *error)
{
	int result;

	/* An update takes microseconds, and a blocking lock could not be given a deadline. */
	for (nanos nap = 10 * MICROSECOND; (result = try_to_begin(ledger, error)) > 0; nap += nap / 2) {
		if (clock_now() >= deadline)
			return name_updater(ledger, error);
		nap = MIN(nap, 20 * MILLISECOND);
		clock_sleep(nap);
	}
	if (result < 0)
		return -1;
	ledger->updating = true;
	ledger->write_error = 0;
	ledger->hit_size_limit = false;
	ledger->to_wake = (struct bitset){ 0 };
	if (records_load(ledger, error) >= 0)
		return 0;
	finish(ledger);
	sigprocmask(SIG_SETMASK, &ledger->earlier_mask, NULL);
	return -1;
}

static void name_fifo(const struct ledger *ledger, int slot, char name[NAME_MAX])
{
	snprintf(name, NAME_MAX, "%s.bell%d", ledger->name, slot);
}

static void discard_signal(int signal)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, signal);
	sigtimedwait(&set, NULL, &(struct timespec){ 0 });
}

int ledger_end(struct ledger *ledger, struct error *error)
{
	uint32_t count = ledger->header.lease_count;
	char fifo[NAME_MAX];

	while (count > 0 && ledger->leases[count - 1].state == RECORD_NONE)
		count--;
	if (count < ledger->header.lease_count) {
		ledger->header.lease_count = count;
		ledger_put_header(ledger);
	}
	finish(ledger);
	FOR_EACH_BIT (slot, &ledger->to_wake) {
		name_fifo(ledger, slot, fifo);
		folder_wake_fifo(&ledger->folder, fifo);
	}
	if (ledger->write_error == EFBIG || ledger->hit_size_limit)
		discard_signal(SIGXFSZ);
	sigprocmask(SIG_SETMASK, &ledger->earlier_mask, NULL);
	if (!ledger->write_error)
		return 0;
	errno = ledger->write_error;
	return fail_errno(error, errno == EFBIG ? "raise the limit on file size (ulimit -f)" : ROOM_REMEDY,
			  "cannot record the lease in %s", ledger->folder.path);
}

void ledger_wake(struct ledger *ledger, int slot)
{
	bitset_add(&ledger->to_wake, slot);
}

int ledger_open_wake_fd(const struct ledger *ledger, int slot)
{
	char fifo[NAME_MAX];

	name_fifo(ledger, slot, fifo);
	return folder_open_fifo(&ledger->folder, fifo);
}

int ledger_open_for_locks(const struct ledger *ledger)
{
	SCOPED_FD fd = openat(ledger->folder.fd, ledger->name,
			      O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return -1;
	errno = ENOENT;
	return status.st_dev == ledger->device && status.st_ino == ledger->inode ? move_fd(&fd) : -1;
}
