#include "libhp/loader/engine.h"

#include <errno.h>

#include "libhp/base/lock.h"
#include "libhp/cache/cache.h"
#include "libhp/profile/profile.h"
#include "libhp/undo/fork.h"

struct hp_outcome hp_outcome_of(const char *path, const struct hp_segment *segment,
				const struct hp_remap_outcome *outcome)
{
	enum hp_reason reason = hp_reason_first(outcome->reasons);

	return (struct hp_outcome){
		.path = path,
		.index = segment->index,
		.kind = hp_kind_name(segment->kind),
		.address = segment->bytes.start,
		.size = hp_span_len(segment->bytes),
		.huge_bytes = outcome->huge_bytes,
		.backend = hp_backend_name(outcome->backend),
		.reason = hp_reason_name(reason),
		.explanation = hp_reason_text(reason),
		.remedy = hp_reason_remedy(reason),
		.marked = segment->marked,
		.shared = outcome->shared,
	};
}

struct collector {
	hp_collect_fn *collect;
	void *context;
};

static void pass_on(const struct hp_request *request, const struct hp_remap_outcome *outcome,
		    void *context)
{
	struct hp_outcome public = hp_outcome_of(request->object->path, request->segment, outcome);
	const struct collector *collector = context;

	public.remedy =
		hp_reason_remedy_under(request->settings, hp_reason_first(outcome->reasons));
	collector->collect(&public, collector->context);
}

/* As under `hugepagectl run`: any other pool may have been sized for somebody else. */
static void drop_foreign_pool(void *context)
{
	struct hp_settings *settings = context;

	if (!settings->backends_are_named && !settings->has_budget &&
	    !hp_cache_has_given_pool(settings))
		hp_settings_drop(settings, HP_POOL);
}

int hp_engine_run(const struct hp_options *options, uintptr_t addr, hp_collect_fn *collect,
		  void *context)
{
	struct collector collector = { collect, context };
	struct hp_settings settings;
	int err = hp_options_apply(options, &settings);

	if (err)
		return err;
	if (!hp_fork_watch() || !hp_lock_run(drop_foreign_pool, &settings))
		return -ENOMEM;
	hp_options_load_profile(&settings);
	hp_scan_loaded(&(struct hp_scan){ &settings, pass_on, &collector, NULL }, addr);
	hp_profile_unload(&settings);
	return 0;
}
