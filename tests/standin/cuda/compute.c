/*
 * Modules, launches and graphs: enough to run allot's probes, and cuda-task. PTX is not interpreted. Each
 * kernel is known by its name, and what it would compute is done here; graphs and their conditions really are
 * followed.
 */
#include "clients.h"
#include "cuda/session.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	MOST_NODES = 4,
	MOST_GRAPHS = 8,
};

enum kernel {
	ADD_AMOUNT = 1,
	COUNT_UP,
	SPIN
};

struct launch {
	enum kernel kernel;
	unsigned threads;
	unsigned *counter;
	unsigned number;
	unsigned long long condition;
	bool cooperative;
};

struct node {
	struct graph *graph;
	struct launch launch; /* with no kernel for a conditional node */
	struct drv_conditional_node_params conditional;
	void *bodies[2];
};

struct graph {
	struct node nodes[MOST_NODES];
	unsigned count;
	bool is_body;
};

static const enum kernel kernels[] = { ADD_AMOUNT, COUNT_UP, SPIN };
static struct graph graphs[MOST_GRAPHS];
static unsigned graph_count;
static unsigned condition;
static unsigned first_condition;

/*
 * Each module is also added to the file that STANDIN_MODULES names, which shows what was tried, and how
 * often.
 */
EXPORT int cuModuleLoadData(const char **module, const char *image)
{
	const char *path = getenv("STANDIN_MODULES");
	FILE *log = path ? fopen(path, "ae") : NULL;

	if (log) {
		fprintf(log, "%s\f", image);
		fclose(log);
	}
	*module = image;
	return context_enter(__func__, 0);
}

EXPORT int cuModuleGetFunction(const enum kernel **function, const char *module, const char *name)
{
	char declaration[TEXT_SIZE];

	snprintf(declaration, sizeof declaration, ".entry %s(", name);
	*function = &kernels[strcmp(name, "spin") == 0 ? 2 : strcmp(name, "count_up") == 0];
	return strstr(module, declaration) ? context_enter(__func__, 0) : DRV_ERROR_NOT_FOUND;
}

EXPORT int cuCtxSynchronize(void)
{
	return context_enter(__func__, 0);
}

/* The arguments are copied at once, as the real driver does. */
static struct launch prepare(const enum kernel *function, unsigned threads, void **arguments)
{
	return (struct launch){ .kernel = *function,
				.threads = threads,
				.counter = *(unsigned **)arguments[0],
				.number = *(unsigned *)arguments[1],
				.condition =
					*function == COUNT_UP ? *(unsigned long long *)arguments[2] : 0 };
}

static void run_kernel(const struct launch *launch)
{
	for (unsigned thread = 0; thread < launch->threads; thread++)
		*launch->counter += launch->kernel == ADD_AMOUNT ? launch->number : 1;
	if (launch->condition == (uintptr_t)&condition)
		condition = *launch->counter < launch->number && !session_machine()->miscomputes;
}

/* Only for `spin`, whose argument is its length in microseconds. It returns when the kernel has run. */
EXPORT int cuLaunchKernel(const enum kernel *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
			  unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared, void *stream,
			  void **arguments, void **extra)
{
	int result = context_enter(__func__, 0);

	if (result != DRV_SUCCESS || *function != SPIN ||
	    grid_x * grid_y * grid_z * block_x * block_y * block_z == 0 || shared || stream || extra)
		return result ?: DRV_ERROR_INVALID_VALUE;
	clients_run_kernel(context_card(), *(unsigned *)arguments[0]);
	return DRV_SUCCESS;
}

static bool can_cooperate(void)
{
	int supported = 0;

	return give_feature(&supported, DRV_ATTRIBUTE_COOPERATIVE_LAUNCH, context_card()) == DRV_SUCCESS &&
	       supported;
}

EXPORT int cuLaunchCooperativeKernel(const enum kernel *function, unsigned grid_x, unsigned grid_y,
				     unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z,
				     unsigned shared, void *stream, void **arguments)
{
	struct launch launch =
		prepare(function, grid_x * grid_y * grid_z * block_x * block_y * block_z, arguments);
	int result = context_enter(__func__, 9000);

	if (result != DRV_SUCCESS || shared || stream || !can_cooperate())
		return result ?: DRV_ERROR_NOT_SUPPORTED;
	run_kernel(&launch);
	return DRV_SUCCESS;
}

EXPORT int cuGraphCreate(struct graph **graph, unsigned flags)
{
	if (flags || graph_count == MOST_GRAPHS)
		return DRV_ERROR_INVALID_VALUE;
	*graph = &graphs[graph_count++];
	return context_enter(__func__, 10000);
}

static struct node *add_node(struct graph *graph)
{
	if (graph->count == MOST_NODES)
		abort();
	graph->nodes[graph->count].graph = graph;
	return &graph->nodes[graph->count++];
}

EXPORT int cuGraphAddKernelNode(struct node **node, struct graph *graph, void *after, size_t after_count,
				const struct drv_kernel_node_params *params)
{
	*node = add_node(graph);
	(*node)->launch = prepare(params->func,
				  params->grid_dim_x * params->grid_dim_y * params->grid_dim_z *
					  params->block_dim_x * params->block_dim_y * params->block_dim_z,
				  params->kernel_params);
	return after || after_count ? DRV_ERROR_INVALID_VALUE : context_enter(__func__, 10000);
}

EXPORT int cuGraphKernelNodeSetAttribute(struct node *node, int attribute, const int *value)
{
	node->launch.cooperative = *value != 0;
	return attribute == DRV_LAUNCH_ATTRIBUTE_COOPERATIVE ? context_enter(__func__, 11000)
							     : DRV_ERROR_INVALID_VALUE;
}

EXPORT int cuGraphConditionalHandleCreate(unsigned long long *handle, struct graph *graph,
					  const struct card *context, unsigned value, unsigned flags)
{
	*handle = (uintptr_t)&condition;
	first_condition = flags == DRV_GRAPH_COND_ASSIGN_DEFAULT ? value : 0;
	return graph && context == context_card() ? context_enter(__func__, 12030) : DRV_ERROR_INVALID_VALUE;
}

EXPORT int cuGraphAddNode_v2(struct node **node, struct graph *graph, void *after, void *edges,
			     size_t after_count, struct drv_graph_node_params *params)
{
	struct drv_conditional_node_params *conditional = &params->conditional;
	bool may_have_else =
		conditional->type == DRV_GRAPH_COND_TYPE_IF && session_machine()->cuda_version >= 12080;

	if (after || edges || after_count || params->type != DRV_GRAPH_NODE_TYPE_CONDITIONAL ||
	    params->reserved0[0] || params->reserved2 || conditional->handle != (uintptr_t)&condition ||
	    conditional->ctx != context_card() || conditional->size == 0 ||
	    conditional->size > 1U + may_have_else || graph_count + conditional->size > MOST_GRAPHS)
		return DRV_ERROR_INVALID_VALUE;
	*node = add_node(graph);
	for (unsigned i = 0; i < conditional->size; i++) {
		graphs[graph_count].is_body = true;
		(*node)->bodies[i] = &graphs[graph_count++];
	}
	conditional->bodies = (*node)->bodies;
	(*node)->conditional = *conditional;
	return context_enter(__func__, 12030);
}

/* A cooperative kernel in a body is "invalid argument" before 12.6, and under MPS. */
EXPORT int cuGraphInstantiateWithFlags(struct graph **executable, struct graph *graph,
				       unsigned long long flags)
{
	const struct machine *machine = session_machine();

	for (unsigned g = 0; g < graph_count; g++)
		for (unsigned n = 0; n < graphs[g].count; n++)
			if (graphs[g].is_body && graphs[g].nodes[n].launch.cooperative &&
			    (machine->cuda_version < machine->cooperative_bodies_since ||
			     machine->under_mps || !can_cooperate()))
				return DRV_ERROR_INVALID_VALUE;
	*executable = graph;
	return flags ? DRV_ERROR_INVALID_VALUE : context_enter(__func__, 10000);
}

static void run_body(const struct graph *body)
{
	for (unsigned n = 0; n < body->count; n++)
		run_kernel(&body->nodes[n].launch);
}

EXPORT int cuGraphLaunch(const struct graph *graph, void *stream)
{
	int result = stream ? DRV_ERROR_INVALID_VALUE : context_enter(__func__, 10000);

	condition = first_condition;
	for (const struct node *node = graph->nodes;
	     result == DRV_SUCCESS && node < graph->nodes + graph->count; node++) {
		if (node->launch.kernel)
			run_kernel(&node->launch);
		else if (node->conditional.type == DRV_GRAPH_COND_TYPE_WHILE)
			while (condition)
				run_body(node->bodies[0]);
		else if (node->bodies[!condition])
			run_body(node->bodies[!condition]);
	}
	return result;
}
