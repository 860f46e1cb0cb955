/*
 * The hooks on dlopen(), dlmopen() and dlclose().
 *
 * Most loads are noticed through __gmon_start__ (start.c). The first two hooks notice the rest:
 * objects without the usual _init, programs built with -pg, and other namespaces. The hook on
 * dlopen() also inserts plugs before the load. The hook on dlclose() forgets what was unloaded.
 *
 * glibc uses the return address to find the caller's RUNPATH and $ORIGIN, and a plain wrapper would
 * change that address. So the first two are stubs (stub.h), which jump either to libc or to a
 * wrapper. The wrapper is chosen only when the caller cannot affect which file is loaded.
 * Otherwise, an object that does not call __gmon_start__ is remapped with the next one that does.
 * Only the wrapper inserts plugs, because only it knows which file will be loaded.
 */
#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "libhp/loader/seen.h"
#include "libhp/remap/record.h"
#include "libhp/undo/ranges.h"
#include "preload/next.h"
#include "preload/offsets.h"
#include "preload/start.h"
#include "preload/stub.h"

#ifdef __GLIBC__
#define HAS_QUIET_NOLOAD true
#define DEEPBIND RTLD_DEEPBIND
#else
#define HAS_QUIET_NOLOAD false
#define DEEPBIND 0
#endif

/* Before glibc 2.34, a program without libdl may find our symbol where it would have found none. */
static void *absent(void)
{
	return NULL;
}

static void *or_absent(void *function)
{
	return function ? function : (void *)absent;
}

#define NEXT(name) ((__typeof__(&(name)))or_absent(HP_NEXT(name)))

static bool can_wrap(const char *file, int mode, bool bypasses_hooks)
{
	/* Start before any load: the start assumes that no object in the list is ever unloaded. */
	hp_preload_start();
	if (bypasses_hooks)
		hp_record_note_bypass();
	if (!hp_preload_scan || !file || mode & RTLD_NOLOAD || !hp_preload_handles_are_link_maps())
		return false;
#ifdef __GLIBC__
	if (!*strchrnul(file, '/') || *strchrnul(file, '$'))
		return false;
#endif
	/* A small library may depend on large ones, and the plugs must go in before the load. */
	return !hp_preload_scan->activate || (!hp_seen_has_name(file) && hp_preload_activate());
}

static void *after_load(void *handle, unsigned int nr_announcements)
{
	int saved_errno = errno;
	enum hp_offset offset = hp_preload_take_offset(hp_preload_scan->settings);

	if (handle && nr_announcements == hp_preload_nr_announcements &&
	    hp_scan_opened(hp_preload_scan, offset, handle))
		hp_preload_note_large();
	errno = saved_errno;
	return handle;
}

/*
 * Opening a library that is loaded already must make no system call of ours: the program may be in
 * a sandbox by now. Only the loader knows all of a library's names. For such a library this is the
 * whole dlopen(). On musl this does nothing, because a failed RTLD_NOLOAD would leave an error for
 * dlerror().
 */
static void *open_if_loaded(const char *file, int mode)
{
	int saved_errno = errno;
	void *handle = HAS_QUIET_NOLOAD ? NEXT(dlopen)(file, mode | RTLD_NOLOAD) : NULL;

	if (!handle)
		errno = saved_errno;
	return handle;
}

static void *wrap_dlopen(const char *file, int mode)
{
	unsigned int nr_announcements = hp_preload_nr_announcements;
	void *handle = NULL;

	if (hp_preload_may_plug(hp_preload_scan->settings, file)) {
		handle = open_if_loaded(file, mode);
		if (!handle)
			hp_preload_plug(hp_preload_scan->settings, file);
	}
	return after_load(handle ? handle : NEXT(dlopen)(file, mode), nr_announcements);
}

HP_CHOOSER choose_dlopen(const char *file, int mode)
{
	return can_wrap(file, mode, mode & DEEPBIND) ? wrap_dlopen : NEXT(dlopen);
}
HP_STUB(dlopen);

/* musl has no namespaces, and never unloads. */
#ifdef __GLIBC__
static void *wrap_dlmopen(Lmid_t space, const char *file, int mode)
{
	unsigned int nr_announcements = hp_preload_nr_announcements;

	return after_load(NEXT(dlmopen)(space, file, mode), nr_announcements);
}

HP_CHOOSER choose_dlmopen(Lmid_t space, const char *file, int mode)
{
	return can_wrap(file, mode, space != LM_ID_BASE || mode & DEEPBIND) ? wrap_dlmopen :
									      NEXT(dlmopen);
}
HP_STUB(dlmopen);

/* Neither way makes a system call. dladdr() is slower, and takes the same lock as dlclose(). */
static bool is_loaded(uintptr_t addr)
{
	Dl_info info;

	if (HP_NEXT(_dl_find_object))
		return hp_preload_find_object(addr);
	return NEXT(dladdr)((void *)addr, &info);
}

/* With a stale entry, a hook would make system calls for memory that is no longer remapped. */
HP_EXPORT int dlclose(void *handle)
{
	const struct link_map *map =
		hp_preload_scan && hp_preload_handles_are_link_maps() ? handle : NULL;
	uintptr_t inside = map ? (uintptr_t)map->l_ld : 0;
	uint64_t key = map ? hp_seen_key(map) : 0;
	int result = NEXT(dlclose)(handle);

	if (result || (map && is_loaded(inside)))
		return result;
	if (map)
		hp_seen_forget(key);
	hp_ranges_forget_unloaded(is_loaded);
	return 0;
}
#endif
