/* What happens when a call meets the machine: access checks and injected faults. */
#include "machine.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static void make_node(const struct machine *machine, const char *name)
{
	char path[FOLDER_SIZE + TEXT_SIZE];

	snprintf(path, sizeof path, "%s/%s", machine->dev, name);

	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

	if (fd >= 0)
		close(fd);
}

void machine_make_nodes(const struct machine *machine)
{
	if (!machine->makes_nodes)
		return;
	make_node(machine, "nvidiactl");
	for (unsigned i = 0; i < machine->card_count; i++) {
		char name[32];

		snprintf(name, sizeof name, "nvidia%u", machine->cards[i].minor);
		make_node(machine, name);
	}
}

int machine_node_error(const struct machine *machine, const char *name)
{
	char path[FOLDER_SIZE + TEXT_SIZE];

	snprintf(path, sizeof path, "%s/%s", machine->dev,
		 machine->common_node[0] ? machine->common_node : name);
	return access(path, R_OK | W_OK) == 0 ? 0 : errno;
}

int machine_card_error(const struct machine *machine, const struct card *card)
{
	char name[32];

	snprintf(name, sizeof name, "nvidia%u", card->minor);
	return machine_node_error(machine, name);
}

static bool covers(const char *call, const char *symbol)
{
	size_t length = strlen(call);

	if (strncmp(symbol, call, length) != 0)
		return false;
	return symbol[length] == '\0' || strncmp(symbol + length, "_v", 2) == 0;
}

/* It exists only where clock.c is preloaded. */
__attribute__((weak, visibility("default"))) bool standin_clock_skip_hang(void);

static void record_stall(void)
{
	char path[FOLDER_SIZE];

	snprintf(path, sizeof path, "%s.stalls", getenv("STANDIN_MACHINE"));

	int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);

	if (fd < 0)
		return;
	dprintf(fd, "%d\n", getpid());
	close(fd);
}

/* A driver call that is stuck in the kernel does not come back for a handled signal. */
void machine_stall(long delay_ms)
{
	struct timespec left = { .tv_sec = delay_ms / 1000, .tv_nsec = delay_ms % 1000 * 1000000 };

	if (delay_ms != 0)
		record_stall();
	/* The clock is moved again and again, since the caller's parent may have yet to set its deadline. */
	while (delay_ms < 0 && standin_clock_skip_hang && standin_clock_skip_hang())
		usleep(50 * 1000);
	if (delay_ms < 0)
		for (;;)
			pause();
	while (nanosleep(&left, &left) != 0 && errno == EINTR)
		;
}

int faults_suffer(const struct faults *faults, const char *symbol)
{
	for (unsigned i = 0; i < faults->count; i++) {
		const struct fault *fault = &faults->list[i];

		if (covers(fault->call, symbol)) {
			machine_stall(fault->delay_ms);
			if (fault->code < 0)
				raise(SIGKILL);
			return fault->code;
		}
	}
	return 0;
}

void faults_skip_delays(struct faults *faults, const char *call)
{
	for (unsigned i = 0; i < faults->count; i++)
		if (covers(faults->list[i].call, call) && faults->list[i].delay_ms > 0)
			faults->list[i].delay_ms = 0;
}
