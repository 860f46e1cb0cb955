#include "libhp/remap/pause.h"

#include <string.h>

#include "libhp/base/string.h"
#include "libhp/base/sys.h"
#include "libhp/cache/cache.h"
#include "libhp/cache/copies.h"

/* Two files rarely have the same sizes, and if they do they only share a pause. */
static uint64_t name_of(const struct hp_object *object, const struct hp_segment *segment)
{
	const char *name = object->name ? hp_string_base_name(object->name) : "";
	struct hp_hash hash = { segment->index, hp_string_hash(name, strlen(name)) };

	for (size_t i = 0; i < object->nr_phdr; i++)
		hp_hash_add(&hash, object->phdr[i].p_memsz);
	return hash.low;
}

bool hp_pause_covers(const struct hp_request *request)
{
	const struct hp_settings *settings = request->settings;
	enum hp_reason reason;
	bool pauses;
	int cache;

	if (settings->always_copies || request->segment->kind == HP_DATA ||
	    request->offset == HP_OFFSET_FIXED || request->object->bias % HP_HUGE_SIZE == 0 ||
	    !hp_settings_use(settings, HP_POOL) ||
	    hp_segment_select(settings, request->object, request->segment))
		return false;
	cache = hp_cache_open(settings, &reason);
	/* With a budget and no cache, no copy could be made anyway. */
	pauses = (cache >= 0 || !settings->has_budget) &&
		 hp_copies_pause(cache, name_of(request->object, request->segment));
	hp_sys_close(cache);
	return pauses;
}

enum hp_reason hp_pause_or_copy(struct hp_job *job, int cache,
				enum hp_reason (*copy)(struct hp_job *job, int cache))
{
	size_t before = job->outcome.huge_bytes;
	enum hp_reason reason = HP_SHORT_LIVED;
	struct hp_copies copies;

	if (job->settings->always_copies)
		return copy(job, cache);
	if (hp_copies_begin(&copies, cache, name_of(job->source.object, &job->segment)))
		reason = copy(job, cache);
	hp_copies_end(&copies, job->outcome.huge_bytes > before);
	return reason;
}
