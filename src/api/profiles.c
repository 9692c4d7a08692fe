/* allot.h's MIG profiles. */
#include "api/api.h"
#include "device/mig.h"

struct allot_profiles {
	struct mig_card card;
};

enum allot_code allot_profiles_new(const allot_device *device, allot_profiles **profiles)
{
	struct mig_cards cards = { 0 };
	struct error error;

	if (profiles)
		*profiles = NULL;
	if (!device || !profiles)
		return api_refuse_null(__func__);

	const struct partitioner *partitioner = device->device->vendor->partitioner;
	int result = partitioner ? partitioner->read(&device->inventory->context.machine, &cards, &error) : 0;
	SCOPED_MEMORY struct mig_card *items = cards.items;

	if (result < 0)
		return api_failure(&error);
	*profiles = calloc(1, sizeof **profiles);
	if (!*profiles)
		return api_fail(ALLOT_E_SYSTEM, NULL, "out of memory");
	for (size_t i = 0; i < cards.count; i++)
		if (pci_same(&items[i].pci, &device->device->pci))
			(*profiles)->card = items[i];
	return ALLOT_OK;
}

void allot_profiles_free(allot_profiles *profiles)
{
	free(profiles);
}

const char *allot_profiles_name(const allot_profiles *profiles, size_t position)
{
	return profiles && position < profiles->card.profile_count ? profiles->card.profiles[position].name
								   : NULL;
}

int64_t allot_profiles_figure(const allot_profiles *profiles, size_t position, enum allot_figure figure)
{
	if (!allot_profiles_name(profiles, position))
		return -1;

	const struct mig_profile *profile = &profiles->card.profiles[position];
	const int64_t figures[] = {
		[ALLOT_PROFILE_MEMORY] = (int64_t)profile->memory,
		[ALLOT_PROFILE_SLICES] = profile->slices,
		[ALLOT_PROFILE_MULTIPROCESSORS] = profile->multiprocessors,
		[ALLOT_PROFILE_MOST] = profile->most,
		[ALLOT_PROFILE_SLOTS] = profile->starts ? (int64_t)profile->size : -1,
		[ALLOT_PROFILE_STARTS] = profile->starts ? (int64_t)profile->starts : -1,
	};

	return (size_t)figure < ARRAY_SIZE(figures) ? figures[figure] : -1;
}
