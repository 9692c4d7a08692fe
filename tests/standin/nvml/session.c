/* NVML's start, end and enumeration. Like the real one, it never looks at CUDA_VISIBLE_DEVICES. */
#include "nvml/session.h"

#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

static struct machine machine;
static const struct card *counted[MAX_CARDS];
static unsigned counted_count;
static unsigned open_sessions;

static int control_node_result(void)
{
	switch (machine_node_error(&machine, "nvidiactl")) {
	case 0:
		return ML_SUCCESS;
	case ENOENT:
		return ML_ERROR_DRIVER_NOT_LOADED;
	case EACCES:
		return ML_ERROR_NO_PERMISSION;
	default:
		/* What a container sees once its cgroup has lost the nodes. */
		return ML_ERROR_UNKNOWN;
	}
}

EXPORT int nvmlInit_v2(void)
{
	if (!machine_load(&machine))
		return ML_ERROR_DRIVER_NOT_LOADED;
	machine_make_nodes(&machine);

	int result = faults_suffer(&machine.faults, __func__);

	if (result == ML_SUCCESS)
		result = control_node_result();
	if (result != ML_SUCCESS)
		return result;

	counted_count = 0;
	for (unsigned i = 0; i < machine.card_count; i++)
		if (machine.counts_denied || machine_card_error(&machine, &machine.cards[i]) == 0)
			counted[counted_count++] = &machine.cards[i];
	open_sessions++;
	return ML_SUCCESS;
}

EXPORT int nvmlInitWithFlags(unsigned flags)
{
	return flags == 0 ? nvmlInit_v2() : ML_ERROR_NOT_SUPPORTED;
}

EXPORT int nvmlShutdown(void)
{
	if (open_sessions == 0)
		return ML_ERROR_UNINITIALIZED;
	open_sessions--;
	return faults_suffer(&machine.faults, __func__);
}

int session_enter_system(const char *symbol, const void *output)
{
	if (open_sessions == 0)
		return ML_ERROR_UNINITIALIZED;
	return output ? faults_suffer(&machine.faults, symbol) : ML_ERROR_INVALID_ARGUMENT;
}

int session_enter(const char *symbol, const struct card *card, const void *output)
{
	int result = session_enter_system(symbol, output);

	if (result != ML_SUCCESS)
		return result;
	for (unsigned i = 0; i < counted_count; i++)
		if (card && counted[i] == (card->parent ?: card))
			return faults_suffer(&card->faults, symbol);
	return ML_ERROR_INVALID_ARGUMENT;
}

struct machine *session_machine(void)
{
	return &machine;
}

bool session_has_long_records(void)
{
	return machine.long_records;
}

EXPORT int nvmlSystemGetDriverVersion(char *buffer, unsigned size)
{
	int result = session_enter_system(__func__, buffer);

	return result == ML_SUCCESS ? give_text(machine.driver_version, buffer, size) : result;
}

EXPORT int nvmlDeviceGetCount_v2(unsigned *count)
{
	int result = session_enter_system(__func__, count);

	if (result == ML_SUCCESS)
		*count = counted_count;
	return result;
}

EXPORT int nvmlDeviceGetHandleByIndex_v2(unsigned index, const struct card **handle)
{
	const struct card *card = index < counted_count ? counted[index] : NULL;
	int result = session_enter(__func__, card, handle);

	if (result != ML_SUCCESS)
		return result;
	if (machine_card_error(&machine, card) != 0)
		return ML_ERROR_NO_PERMISSION;
	*handle = card;
	return ML_SUCCESS;
}

EXPORT int nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, const struct card **handle)
{
	char *rest;
	struct address address = { .domain = strtoul(bus_id, &rest, 16) };

	address.bus = strtoul(rest + (*rest == ':'), &rest, 16);
	address.device = strtoul(rest + (*rest == ':'), &rest, 16);
	for (unsigned i = 0; i < counted_count; i++)
		if (memcmp(&counted[i]->address, &address, sizeof address) == 0)
			return nvmlDeviceGetHandleByIndex_v2(i, handle);
	return ML_ERROR_NOT_FOUND;
}
