/*
 * Remaps the objects that the loader has mapped. Each function takes the lock itself, and only if
 * a segment is large enough to move.
 *
 * The danger is an object that another thread unloads meanwhile: a remap would then write over
 * whatever comes to lie there. Each function says what rules that out.
 */
#ifndef HP_LOADER_SCAN_H
#define HP_LOADER_SCAN_H

#include "libhp/loader/linkmap.h"
#include "libhp/remap/remap.h"

/* Gets every segment's outcome, under the lock. Its path lasts only for the call. */
typedef void hp_collect_fn(const struct hp_outcome *outcome, void *context);

struct hp_scan {
	const struct hp_settings *settings; /* NULL in a deferred scan */
	hp_collect_fn *collect;		    /* may be NULL */
	void *context;
	/*
	 * Set only in a deferred scan, which has not read its settings yet and only keeps track of
	 * the objects. It is called when an object has large code, and returns the scan to go on
	 * with, or NULL. Not for hp_scan_loaded().
	 */
	const struct hp_scan *(*activate)(void);
};

/*
 * The program and its start-up libraries, of which @last is the last. Those are never unloaded.
 * @anchor is one of them, or NULL: see offset.h.
 */
void hp_scan_start(const struct hp_scan *scan, const struct link_map *last,
		   const struct link_map *anchor);

/*
 * For __gmon_start__, which was called from @caller: whatever is new. An object can be new only
 * inside dlopen(), and there glibc holds a lock that keeps other threads from loading and
 * unloading. @find_object gives the object that holds an address, or NULL if it cannot tell.
 *
 * This and the next function return whether any of the objects has a whole huge page.
 */
bool hp_scan_announced(const struct hp_scan *scan, enum hp_offset offset, uintptr_t caller,
		       const struct link_map *(*find_object)(uintptr_t addr));

/* The object of a @handle that dlopen() or dlmopen() has just returned, which keeps it loaded. */
bool hp_scan_opened(const struct hp_scan *scan, enum hp_offset offset, void *handle);

/*
 * Every object of the first namespace, or only the one that holds @addr if that is not 0. This one
 * holds the loader's list lock, through dl_iterate_phdr(), so it is not for hooks.
 */
void hp_scan_loaded(const struct hp_scan *scan, uintptr_t addr);

#endif
