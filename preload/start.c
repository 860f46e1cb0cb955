/* Start-up: reads the variables, and hears of each object that the loader is about to start. */
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "libhp/core/engine.h"
#include "libhp/core/fork.h"
#include "libhp/core/guard.h"
#include "libhp/core/linkmap.h"
#include "libhp/core/log.h"
#include "libhp/core/sys.h"
#include "libhp/core/text.h"
#include "preload/preload.h"

const struct hp_scan *_Atomic hp_preload_scan;
_Atomic bool hp_preload_is_behind;

static struct hp_settings settings;
static struct hp_scan scan;

/* Programs overwrite their environment to set a title. */
static bool keep(const char **value)
{
	return !*value || (*value = hp_text_keep(*value));
}

/* And they change directory. */
static bool keep_path(const char **path)
{
	static char absolute[PATH_MAX] HP_BULK;
	struct hp_text text = HP_TEXT(absolute);

	if (*path && **path != '/' && hp_sys(getcwd, absolute, sizeof(absolute)) > 0) {
		text.len = strlen(absolute);
		hp_text_char(&text, '/');
		hp_text_add(&text, *path);
		*path = absolute;
	}
	return keep(path);
}

static bool keep_strings(void)
{
	if (settings.log && strcmp(settings.log, "stderr") == 0)
		settings.log = "stderr";
	else if (!keep_path(&settings.log))
		return false;
	return keep(&settings.only) && keep(&settings.skip) && keep_path(&settings.cache);
}

static void log_undefined_values(void)
{
	struct hp_guard guard = hp_guard_take();

	for (char **entry = environ; *entry; entry++)
		if (settings.undefined & 1U << hp_variable_of(*entry))
			hp_log_undefined(&settings, *entry);
	hp_guard_drop(guard);
}

/* In place, as unsetenv() does it, so that main()'s third argument agrees. */
static void remove_own_process_variables(void)
{
	char **from = environ, **to = environ;

	for (; *from; from++) {
		enum hp_variable variable = hp_variable_of(*from);

		if (variable != HP_VAR_LIB && variable != HP_VAR_ELF)
			*to++ = *from;
	}
	while (to < from)
		*to++ = NULL;
}

static void start(void)
{
	static bool has_started;

	/* A library that does not depend on libc can be started before libc has an environment. */
	if (has_started || !environ)
		return;
	has_started = true;
	if (getauxval(AT_SECURE))
		return;
	hp_settings_parse(&settings, environ);
	if (settings.undefined)
		log_undefined_values();
	if (!settings.inherit)
		remove_own_process_variables();
	scan.settings = &settings;
	if (hp_settings_active(&settings) && hp_linkmap_head() && keep_strings() && hp_fork_watch())
		hp_preload_scan = &scan;
}

void hp_preload_catch_up(uintptr_t starting)
{
	int saved_errno = errno;

	start();
	if (hp_preload_scan) {
		hp_preload_is_behind = false;
		hp_scan_new(hp_preload_scan, starting);
	}
	errno = saved_errno;
}

/*
 * The _init of nearly every object calls this weak symbol, after relocation and before its
 * constructors: the one moment at which its data can move while other threads run.
 */
HP_EXPORT void __gmon_start__(void);
void __gmon_start__(void)
{
	hp_preload_catch_up((uintptr_t)__builtin_return_address(0));
}

/* For programs that define __gmon_start__ themselves, as -pg makes them do. */
__attribute__((constructor)) static void construct(void)
{
	if (!hp_preload_scan)
		hp_preload_catch_up(0);
}

HP_EXPORT __typeof__(hp_engine_run) HP_ENGINE_SYMBOL;
int HP_ENGINE_SYMBOL(const struct hp_scan *request, uintptr_t addr)
{
	return hp_engine_run(request, addr);
}

/* GCC's AddressSanitizer refuses to start behind any preload. Ours replaces no allocator. */
HP_EXPORT const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}
