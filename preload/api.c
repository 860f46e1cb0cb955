/* The entries through which a libhp in the program hands its work over. See engine.h. */
#include <errno.h>

#include "libhp/conf/conf.h"
#include "libhp/loader/engine.h"
#include "libhp/undo/fork.h"
#include "preload/preload.h"

HP_EXPORT __typeof__(hp_engine_run) HP_ENGINE_SYMBOL;
int HP_ENGINE_SYMBOL(const struct hp_options *options, uintptr_t addr, hp_collect_fn *collect,
		     void *context)
{
	return hp_engine_run(options, addr, collect, context);
}

/*
 * libhp.a of release 0.1.0 passes its inner structures instead. These are they, as far as that
 * release reads or writes them, and they must never change.
 */
struct settings_1 {
	bool libraries, program, marked, vetoed, inherit, edges, data_on_pool, image_per_node;
	unsigned int kinds, nr_backends, backends[3];
	size_t cache_max;
	const char *only, *skip, *cache, *log;
};

struct request_1 {
	const void *settings;
	const struct object_1 {
		uintptr_t unread[6];
		const char *path;
	} * object;
	const struct segment_1 {
		size_t index;
		unsigned int kind;
		bool marked;
		int prot;
		uintptr_t start, end;
	} * segment;
};

struct result_1 {
	unsigned int backend;
	bool shared;
	size_t huge_bytes;
	uint64_t reasons;
};

struct scan_1 {
	const struct settings_1 *settings;
	void (*report)(const struct request_1 *request, const struct result_1 *outcome,
		       void *context);
	void *context;
};

/* That release has words for the reasons up to HP_LAZY_BSS, by number. */
_Static_assert(HP_LAZY_BSS == 36 && HP_SMALL == 3, "add reasons and backends at the end");

static uint64_t reasons_1(hp_reasons reasons)
{
	hp_reasons known = reasons & (HP_REASON_BIT(HP_LAZY_BSS + 1) - 1);

	return reasons && !known ? HP_REASON_BIT(HP_REFUSED) : known;
}

static void report_1(const struct hp_request *request, const struct hp_remap_outcome *outcome,
		     void *context)
{
	const struct hp_segment *segment = request->segment;
	const struct scan_1 *scan = context;

	scan->report(&(struct request_1){ scan->settings,
					  &(struct object_1){ .path = request->object->path },
					  &(struct segment_1){ segment->index, segment->kind,
							       segment->marked, segment->prot,
							       segment->bytes.start,
							       segment->bytes.end } },
		     &(struct result_1){ outcome->backend, outcome->shared, outcome->huge_bytes,
					 reasons_1(outcome->reasons) },
		     scan->context);
}

HP_EXPORT int hp_preload_engine_1(struct scan_1 *scan, uintptr_t addr);
int hp_preload_engine_1(struct scan_1 *scan, uintptr_t addr)
{
	const struct settings_1 *old = scan->settings;
	struct hp_settings settings = {
		.libraries = old->libraries,
		.program = old->program,
		.marked = old->marked,
		.edges = old->edges,
		.image_per_node = old->image_per_node,
		.has_budget = hp_linkmap_find_preload(HP_HOST_LIBRARY),
		.always_copies = true,
		.kinds_are_named = true,
		.kinds = old->kinds,
		.nr_backends = old->nr_backends,
		.backends = { old->backends[0], old->backends[1], old->backends[2] },
		.cache_max = old->cache_max,
		.only = old->only,
		.skip = old->skip,
		.cache = old->cache,
		.log = old->log,
	};

	if (!hp_fork_watch())
		return -ENOMEM;
	hp_scan_loaded(&(struct hp_scan){ &settings, report_1, scan, NULL }, addr);
	return 0;
}
