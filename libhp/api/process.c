/* The calls that remap. They need no libelf, so a static program can link them alone. */
#include <errno.h>

#include "libhp/api/api.h"
#include "libhp/core/engine.h"

extern __typeof__(hp_engine_run) HP_ENGINE_SYMBOL __attribute__((weak, visibility("default")));

static void collect(const struct hp_request *request, const struct hp_result *result, void *report)
{
	hp_report_add(report, request->object->path, request->segment, result);
}

static int remap(uintptr_t address, const struct hp_options *options, struct hp_report **out)
{
	struct hp_report *report = hp_report_new();
	struct hp_settings settings;
	struct hp_scan scan = { &settings, collect, report };
	int err = report ? hp_options_apply(options, &settings) : -ENOMEM;

	if (!err)
		err = (HP_ENGINE_SYMBOL ? HP_ENGINE_SYMBOL : hp_engine_run)(&scan, address);
	if (!err && !hp_report_get(report, 0))
		err = -ENOENT;
	return hp_report_finish(report, err, out);
}

int hp_remap_process(const struct hp_options *options, struct hp_report **report)
{
	return remap(0, options, report);
}

int hp_remap_object(const void *address, const struct hp_options *options,
		    struct hp_report **report)
{
	if (!address)
		return hp_report_finish(NULL, -ENOENT, report);
	return remap((uintptr_t)address, options, report);
}
