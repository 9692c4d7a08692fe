/*
 * A job for tests and benchmarks, which uses its first device as a training run would. It takes its arguments
 * as steps:
 *
 *   alloc=MIB         allocates, or fails with PyTorch's message
 *   free              frees the latest allocation
 *   work=MS:PERCENT   runs kernels for that part of that time, or takes longer if others are in the way
 *   sleep=MS
 *   until=FILE        works at 10% until the file exists
 *   measured          works at 10% until the test has seen allot measure it (support/measuring.py)
 *   exit=STATUS
 *
 * Any other word is ignored, and serves to tell one task from another.
 */
#include "cuda/abi.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	STEP_MS = 100
};

int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxSetCurrent(void *context);
int cuModuleLoadData(void **module, const char *image);
int cuModuleGetFunction(void **function, void *module, const char *name);
int cuMemAlloc_v2(void **pointer, size_t size);
int cuMemFree_v2(void *pointer);
int cuLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
		   unsigned block_y, unsigned block_z, unsigned shared, void *stream, void **arguments,
		   void **extra);

static void *spin;
static void *latest;

static void check(int result)
{
	if (result == DRV_SUCCESS)
		return;
	fprintf(stderr, "cuda-task: error %d\n", result);
	exit(EXIT_FAILURE);
}

static void allocate(unsigned long mebibytes)
{
	int result = cuMemAlloc_v2(&latest, mebibytes << 20);

	if (result == DRV_ERROR_OUT_OF_MEMORY)
		fprintf(stderr, "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate %lu.00 MiB.\n",
			mebibytes);
	check(result);
}

/* Each step is a kernel, and then the host's part. */
static void work(unsigned long milliseconds, unsigned long percent)
{
	unsigned kernel_time = STEP_MS * 10 * percent;

	for (unsigned long done = 0; done < milliseconds; done += STEP_MS) {
		check(cuLaunchKernel(spin, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){ &kernel_time }, NULL));
		usleep(STEP_MS * 1000 - kernel_time);
	}
}

static void work_until(const char *file)
{
	while (access(file, F_OK) != 0)
		work(STEP_MS, 10);
}

static void work_until_measured(void)
{
	char file[PATH_MAX];

	snprintf(file, sizeof file, "%s.measured.%s", getenv("STANDIN_MACHINE"), getenv("ALLOT_LEASE"));
	work_until(file);
}

static void take_step(const char *name, char *value)
{
	char *rest;
	unsigned long number = strtoul(value, &rest, 10);

	if (strcmp(name, "alloc") == 0)
		allocate(number);
	else if (strcmp(name, "free") == 0)
		check(cuMemFree_v2(latest));
	else if (strcmp(name, "work") == 0)
		work(number, strtoul(rest + 1, NULL, 10));
	else if (strcmp(name, "sleep") == 0)
		usleep(number * 1000);
	else if (strcmp(name, "until") == 0)
		work_until(value);
	else if (strcmp(name, "measured") == 0)
		work_until_measured();
	else if (strcmp(name, "exit") == 0)
		exit((int)number);
}

int main(int count, char **words)
{
	void *context;
	void *module;

	check(cuInit(0));
	check(cuDevicePrimaryCtxRetain(&context, 0));
	check(cuCtxSetCurrent(context));
	check(cuModuleLoadData(&module, ".entry spin("));
	check(cuModuleGetFunction(&spin, module, "spin"));
	for (int i = 1; i < count; i++) {
		char name[16];
		int length = (int)strcspn(words[i], "=");

		snprintf(name, sizeof name, "%.*s", length, words[i]);
		take_step(name, words[i] + length + (words[i][length] == '='));
	}
	return EXIT_SUCCESS;
}
