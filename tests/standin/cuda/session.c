/* libcuda's start and enumeration. */
#include "cuda/session.h"

#include <errno.h>
#include <unistd.h>

static struct machine machine;
static struct card_list visible;
static pid_t started_in;
static int start_result = DRV_ERROR_NOT_INITIALIZED;

enum {
	FABRIC_NOT_STARTED = 1,
	FABRIC_IN_PROGRESS = 2,
};

static bool is_ready(void)
{
	for (unsigned i = 0; i < machine.card_count; i++) {
		unsigned state = machine.cards[i].fabric_state;

		if (state == FABRIC_NOT_STARTED || state == FABRIC_IN_PROGRESS)
			machine_stall(-1);
	}
	return !machine.confidential || machine.accepts_work;
}

static int start(void)
{
	if (!machine_load(&machine))
		return DRV_ERROR_NO_DEVICE;
	machine_make_nodes(&machine);

	int result = faults_suffer(&machine.faults, "cuInit");

	if (result != DRV_SUCCESS)
		return result;
	if (machine_node_error(&machine, "nvidiactl") != 0)
		return DRV_ERROR_NO_DEVICE;

	/* A missing node is no obstacle: the real library has nvidia-modprobe make it. */
	int uvm_error = machine_node_error(&machine, "nvidia-uvm");

	if (uvm_error != 0 && uvm_error != ENOENT)
		return DRV_ERROR_UNKNOWN;
	return is_ready() ? find_visible(&machine, &visible) : DRV_ERROR_SYSTEM_NOT_READY;
}

/* The first call settles the answer for good, and spoils CUDA for children forked after it. */
EXPORT int cuInit(unsigned flags)
{
	if (flags != 0)
		return DRV_ERROR_INVALID_VALUE;
	if (started_in == 0) {
		started_in = getpid();
		start_result = start();
	}
	return started_in == getpid() ? start_result : DRV_ERROR_NOT_INITIALIZED;
}

static int enter(const char *symbol, const void *output)
{
	if (start_result != DRV_SUCCESS || started_in != getpid())
		return DRV_ERROR_NOT_INITIALIZED;
	return output ? faults_suffer(&machine.faults, symbol) : DRV_ERROR_INVALID_VALUE;
}

int session_enter(const char *symbol, int ordinal, const void *output, const struct card **card)
{
	int result = enter(symbol, output);

	if (result != DRV_SUCCESS)
		return result;
	if (ordinal < 0 || (unsigned)ordinal >= visible.count)
		return DRV_ERROR_INVALID_DEVICE;
	*card = visible.cards[ordinal];
	return faults_suffer(&(*card)->faults, symbol);
}

EXPORT int cuDeviceGetCount(int *count)
{
	int result = enter(__func__, count);

	if (result == DRV_SUCCESS)
		*count = (int)visible.count;
	return result;
}

EXPORT int cuDeviceGet(int *device, int ordinal)
{
	const struct card *card;
	int result = session_enter(__func__, ordinal, device, &card);

	if (result == DRV_SUCCESS)
		*device = ordinal;
	return result;
}

const struct machine *session_machine(void)
{
	return &machine;
}
