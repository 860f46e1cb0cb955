/* Start-up: reads the variables, and hears of each object that the loader is about to start. */
#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "libhp/base/lock.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"
#include "libhp/loader/engine.h"
#include "libhp/loader/linkmap.h"
#include "libhp/remap/log.h"
#include "libhp/undo/fork.h"
#include "preload/preload.h"

const struct hp_scan *_Atomic hp_preload_scan;
_Atomic unsigned int hp_preload_nr_announcements;

static struct hp_settings settings;
static struct hp_scan scan;

/* Programs overwrite their environment to set a title. */
static bool keep(const char **value)
{
	return !*value || (*value = hp_string_keep(*value));
}

/* And they change directory. */
static bool keep_path(const char **path)
{
	static char absolute[PATH_MAX] HP_BULK;
	struct hp_strbuf text = HP_STRBUF(absolute);

	if (*path && **path != '/' && hp_sys(getcwd, absolute, sizeof(absolute)) > 0) {
		text.len = strlen(absolute);
		hp_strbuf_char(&text, '/');
		hp_strbuf_add(&text, *path);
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
	struct hp_held_lock held = hp_lock_take(HP_REMAP_LOCK);

	for (char **entry = environ; *entry; entry++)
		if (settings.undefined & 1U << hp_variable_of(*entry))
			hp_log_undefined(&settings, *entry);
	hp_lock_drop(held);
}

static bool is_for_own_process(const char *entry)
{
	enum hp_variable variable = hp_variable_of(entry);

	return variable == HP_VAR_LIB || variable == HP_VAR_ELF;
}

/* Whether the environment that ends at @end is the kernel's: AT_RANDOM's bytes follow it. */
static bool is_on_stack(char **end)
{
	enum {
		MAX_AUXV_SIZE = 4096
	};

	return getauxval(AT_RANDOM) - (uintptr_t)end < MAX_AUXV_SIZE;
}

/*
 * Go's runtime, and others, find the auxiliary vector right after the environment's NULL. So on the
 * stack that NULL stays where it is, and the environment starts later instead. Whoever starts from
 * argv sees its first variable more than once. Elsewhere this does what unsetenv() does.
 */
static void remove_own_process_variables(void)
{
	char **end = environ, **to = environ;
	size_t nr_removed;

	for (; *end; end++)
		if (!is_for_own_process(*end))
			*to++ = *end;
	nr_removed = end - to;
	if (!nr_removed || to == environ || !is_on_stack(end)) {
		*to = NULL;
		return;
	}
	memmove(environ + nr_removed, environ, (to - environ) * sizeof(*to));
	for (size_t i = 0; i < nr_removed; i++)
		environ[i] = environ[nr_removed];
	environ += nr_removed;
}

static void start(const struct link_map *last)
{
	if (getauxval(AT_SECURE))
		return;
	hp_settings_parse(&settings, environ);
	if (settings.undefined)
		log_undefined_values();
	if (!settings.inherit)
		remove_own_process_variables();
	scan.settings = &settings;
	if (!hp_settings_active(&settings) || !last || !keep_strings() || !hp_fork_watch())
		return;
	hp_options_load_profile(&settings);
	hp_scan_start(&scan, last, hp_preload_anchor(&settings));
	hp_preload_scan = &scan;
}

void hp_preload_start(void)
{
	static atomic_bool has_started;
	const struct link_map *last;
	int saved_errno;

	/* A library that does not depend on libc can be started before libc has an environment. */
	if (has_started || !environ)
		return;
	/* Find the end first. Once has_started is set, other threads may load more. */
	for (last = hp_linkmap_head(); last && last->l_next;)
		last = last->l_next;
	if (atomic_exchange(&has_started, true))
		return;
	saved_errno = errno;
	start(last);
	errno = saved_errno;
}

/* The _init of nearly every object calls this weak symbol, between relocation and constructors. */
HP_EXPORT void __gmon_start__(void);
void __gmon_start__(void)
{
	int saved_errno = errno;

	hp_preload_start();
	if (hp_preload_scan) {
		hp_preload_nr_announcements++;
		if (hp_scan_announced(hp_preload_scan, hp_preload_unplug(),
				      (uintptr_t)__builtin_return_address(0),
				      hp_preload_find_object))
			hp_preload_note_large();
	}
	errno = saved_errno;
}

/* For programs that define __gmon_start__ themselves, as -pg makes them do. */
__attribute__((constructor)) static void construct(void)
{
	hp_preload_start();
}

/* GCC's AddressSanitizer refuses to start behind any preload. Ours replaces no allocator. */
HP_EXPORT const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}
