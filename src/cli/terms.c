#include "cli/terms.h"

#include "cli/options.h"
#include "lease/private.h"

/* -m and a fraction for -g say the same thing, so the one on the #allot line replaces the other. */
static int settle_share(struct request *request, const struct request *base, struct error *error)
{
	if (!request->memory || request->share == WHOLE)
		return 0;
	if (request->memory == base->memory)
		request->memory = 0;
	else if (request->share == base->share)
		request->share = WHOLE;
	else
		return fail(error, ERROR_INPUT, "give one of them",
			    "-m and a fraction for -g both name a share");
	return 0;
}

static int find_candidates(const struct terms_context *origin, const struct settings *settings,
			   struct terms *terms, struct error *error)
{
	const struct inventory *inventory = &origin->context->inventory;
	const struct request *request = &settings->request;
	struct request limits = origin->settings->request;

	/* The command line's limits hold whatever the line says: it can only narrow the choice. */
	limits.memory = 0;
	terms->candidates = usable_devices(inventory);
	if (request_filter(&limits, inventory, &terms->candidates, error) < 0 ||
	    request_filter(request, inventory, &terms->candidates, error) < 0 ||
	    capabilities_filter(&origin->context->capabilities, &request->needs, &terms->candidates,
				request->count, error) < 0)
		return -1;
	return context_resolve(origin->context, request, &terms->candidates, &terms->count, error);
}

int terms_read(const void *opaque, char **words, struct terms *terms, struct error *error)
{
	const struct terms_context *origin = opaque;
	struct settings settings = *origin->settings;

	settings.after_dashes = false;
	if (options_parse(&settings, words, IN_LIST, error) < 0 ||
	    settle_share(&settings.request, &origin->settings->request, error) < 0)
		return -1;
	if (*settings.operands)
		return fail(error, ERROR_INPUT,
			    "an #allot line takes options alone, and the command goes on the next line",
			    "unexpected '%s'", *settings.operands);
	*terms = (struct terms){
		.count = settings.request.count,
		.takes_all = settings.request.all,
		.wait = settings.wait,
		.timeout = settings.timeout,
		.grace = settings.grace,
		.retries = settings.retries,
		.bind_near = settings.bind != BIND_NONE,
		.ids = settings.ids,
	};
	if (!origin->unchecked && find_candidates(origin, &settings, terms, error) < 0)
		return -1;
	/* The limits have done their work, and their strings do not outlive this call. */
	terms->request = (struct request){ .count = terms->count,
					   .share = settings.request.share,
					   .memory = settings.request.memory,
					   .ignore_busy = settings.request.ignore_busy };
	return 0;
}
