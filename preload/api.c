/* A libhp that is linked into the program calls this to do its work. See libhp/loader/engine.h. */

#include "libhp/loader/engine.h"
#include "preload/next.h"

HP_EXPORT __typeof__(hp_engine_run) HP_ENGINE_SYMBOL;
int HP_ENGINE_SYMBOL(const struct hp_options *options, uintptr_t addr, hp_collect_fn *collect,
		     void *context)
{
	return hp_engine_run(options, addr, collect, context);
}
