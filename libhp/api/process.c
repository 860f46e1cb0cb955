/* The calls that remap. They need no libelf, so a static program can link them alone. */
#include <errno.h>

#include "libhp/api/api.h"

extern __typeof__(hp_engine_run) HP_ENGINE_SYMBOL __attribute__((weak, visibility("default")));

const char *hp_version(void)
{
	return HP_VERSION;
}

static int remap(uintptr_t address, const struct hp_options *options, struct hp_report **out)
{
	struct hp_report *report = hp_report_new();
	__typeof__(&hp_engine_run) run = HP_ENGINE_SYMBOL ? HP_ENGINE_SYMBOL : hp_engine_run;
	int err = report ? run(options, address, hp_report_add, report) : -ENOMEM;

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
