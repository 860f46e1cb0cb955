#include "libhp/core/engine.h"

#include <errno.h>

#include "libhp/core/fork.h"

int hp_engine_run(const struct hp_scan *scan, uintptr_t addr)
{
	if (!hp_fork_watch())
		return -ENOMEM;
	hp_scan_loaded(scan, addr);
	return 0;
}
