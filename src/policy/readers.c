#include "policy/readers.h"

#include <strings.h>

#include "base/quantity.h"
#include "base/spelling.h"
#include "policy/request.h"
#include "vendor/cuda/need.h"

int read_text(void *field, const char *value, struct error *error)
{
	*(const char **)field = value;
	return *value ? 0 : fail(error, ERROR_INPUT, NULL, "the value is empty");
}

int read_needs(void *field, const char *value, struct error *error)
{
	return needs_parse(field, value, error);
}

int read_size(void *field, const char *value, struct error *error)
{
	return parse_size(value, field, error);
}

int read_booking(void *field, const char *value, struct error *error)
{
	if (parse_size(value, field, error) < 0)
		return -1;
	return *(uint64_t *)field
		       ? 0
		       : fail(error, ERROR_INPUT, "for no GPU, use -g 0", "'%s' books nothing", value);
}

int read_gpus(void *field, const char *value, struct error *error)
{
	struct request *request = field;
	const char *rest = value;
	uint64_t millionths = 0;
	uint64_t one = 1000000;

	request->all = equal(value, "all");
	request->count = 1;
	request->share = WHOLE;
	if (request->all)
		return 0;
	if (!scan_millionths(&rest, &millionths) || *rest || (millionths == 0 && strpbrk(value, "123456789")))
		return fail(error, ERROR_INPUT, "give a number such as 2, a share such as 0.25, or 'all'",
			    "'%s' is not a number of GPUs", value);
	if (millionths > one && millionths % one != 0)
		return fail(error, ERROR_INPUT,
			    "give whole GPUs, or book memory on several with -g N -m SIZE",
			    "a share such as '%s' must be less than 1", value);
	if (millionths / one > MAX_DEVICES)
		return fail(error, ERROR_INPUT, NULL, "%s is more than the %d devices that allot handles",
			    value, MAX_DEVICES);
	if (millionths % one != 0)
		request->share = millionths * (WHOLE / one);
	else
		request->count = millionths / one;
	return 0;
}

int read_choice(const char *value, const char *what, const char *const *choices, struct error *error)
{
	struct spelling spelling = { .word = value };

	for (int i = 0; choices[i]; i++)
		if (spelling_offer(&spelling, choices[i]) || strcasecmp(value, choices[i]) == 0)
			return i;
	return spelling_fail(&spelling, what, error);
}

int read_vendor(void *field, const char *value, struct error *error)
{
	const char *names[VENDOR_COUNT + 1] = { 0 };

	FOR_EACH_VENDOR (v)
		names[v] = vendors[v]->name;
	return read_choice(value, "vendor", names, error) < 0 ? -1 : read_text(field, value, error);
}

int read_ids(void *field, const char *value, struct error *error)
{
	static const char *const styles[] = {
		[IDS_AUTO] = "auto", [IDS_INDEX] = "index", [IDS_UUID] = "uuid", NULL
	};
	int choice = read_choice(value, "value", styles, error);

	*(enum id_style *)field = MAX(choice, 0);
	return MIN(choice, 0);
}
