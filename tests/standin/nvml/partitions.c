/* MIG's mode, and the handles of partitions. */
#include "nvml/session.h"

EXPORT int nvmlDeviceGetMigMode(const struct card *card, unsigned *current, unsigned *pending)
{
	int result = session_enter(__func__, card, current);

	if (result != ML_SUCCESS)
		return result;
	if (!pending || card->parent)
		return ML_ERROR_INVALID_ARGUMENT;

	*current = card->mig ? ML_DEVICE_MIG_ENABLE : ML_DEVICE_MIG_DISABLE;
	*pending = card->partitioning.pending ? ML_DEVICE_MIG_ENABLE : ML_DEVICE_MIG_DISABLE;
	return ML_SUCCESS;
}

EXPORT int nvmlDeviceGetMaxMigDeviceCount(const struct card *card, unsigned *count)
{
	int result = session_enter(__func__, card, count);

	if (result == ML_SUCCESS)
		*count = card->partitioning.slices;
	return result;
}

/* A partition that this process may not use leaves a hole. */
EXPORT int nvmlDeviceGetMigDeviceHandleByIndex(const struct card *card, unsigned index,
					       const struct card **handle)
{
	const struct machine *machine = session_machine();
	int result = session_enter(__func__, card, handle);

	if (result != ML_SUCCESS)
		return result;
	if (index >= card->partitioning.slices)
		return ML_ERROR_INVALID_ARGUMENT;
	for (unsigned i = 0; i < machine->partition_count; i++) {
		if (machine->partitions[i].parent == card && index-- == 0 &&
		    mig_is_granted(machine, &machine->partitions[i])) {
			*handle = &machine->partitions[i];
			return ML_SUCCESS;
		}
	}
	return ML_ERROR_NOT_FOUND;
}

static int enter_partition(const char *symbol, const struct card *partition, const void *output)
{
	int result = session_enter(symbol, partition, output);

	return result == ML_SUCCESS && !partition->parent ? ML_ERROR_NOT_SUPPORTED : result;
}

EXPORT int nvmlDeviceGetGpuInstanceId(const struct card *partition, unsigned *id)
{
	int result = enter_partition(__func__, partition, id);

	if (result == ML_SUCCESS)
		*id = partition->instance;
	return result;
}

EXPORT int nvmlDeviceGetComputeInstanceId(const struct card *partition, unsigned *id)
{
	int result = enter_partition(__func__, partition, id);

	if (result == ML_SUCCESS)
		*id = partition->compute;
	return result;
}

EXPORT int nvmlDeviceGetAttributes_v2(const struct card *partition, struct ml_attributes *attributes)
{
	int result = enter_partition(__func__, partition, attributes);

	if (result != ML_SUCCESS)
		return result;

	const struct instance *instance = &partition->parent->partitioning.instances[partition->instance];

	*attributes = (struct ml_attributes){ .shared_decoder_count = instance->profile->engines[0],
					      .shared_encoder_count = instance->profile->engines[1],
					      .shared_jpeg_count = instance->profile->engines[2],
					      .shared_ofa_count = instance->profile->engines[3],
					      .gpu_instance_slice_count = instance->profile->slices,
					      .compute_instance_slice_count =
						      instance->computes[partition->compute].slices,
					      .memory_size_mb = instance->profile->megabytes };
	return ML_SUCCESS;
}
