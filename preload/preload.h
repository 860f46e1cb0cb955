/*
 * What the hooks share. A hook is a function that this library exports under the name of a libc
 * function, so that the program's calls come here first.
 */
#ifndef HP_PRELOAD_H
#define HP_PRELOAD_H

#include "libhp/loader/scan.h"

#define HP_EXPORT __attribute__((visibility("default")))

/* NULL before the start, and when nothing is selected. It may be deferred: see start.c. */
extern const struct hp_scan *_Atomic hp_preload_scan;
/* Counts the calls of __gmon_start__, which is how an object announces that it was loaded. */
extern _Atomic unsigned int hp_preload_nr_announcements;

/* Reads the variables and remaps the start-up objects, the first time. Keeps errno. */
void hp_preload_start(void);
/* Reads the settings if that was deferred. NULL when nothing is selected. Keeps errno. */
const struct hp_scan *hp_preload_activate(void);
/*
 * Call it only once. NULL when nothing is selected. @with_environment is allowed only at the start,
 * because later another thread may be changing the environment.
 */
const struct hp_settings *hp_preload_read_settings(bool is_host_wide, bool with_environment);

/*
 * Like dlsym(RTLD_NEXT), which we cannot use: it may call malloc(), clears the program's dlerror(),
 * takes a lock, is not safe in a signal handler, and on old glibc needs libdl. Remembers the answer
 * in *@cache. Gives NULL when no later object has the function.
 */
void *hp_preload_find_next(void *_Atomic *cache, const char *name);

/* libhp-preload.so itself. */
const struct link_map *hp_preload_own_object(void);
/* A process can have the runtime twice: from LD_PRELOAD, and from /etc/ld.so.preload. */
bool hp_preload_is_instance(const struct link_map *map);
bool hp_preload_has_earlier_instance(void);

/* Whether the next dlopen() returns the loader's struct link_map. An interposer may not. */
bool hp_preload_handles_are_link_maps(void);

/* The object that holds @addr, or NULL; always NULL before glibc 2.35. No lock, no system call. */
const struct link_map *hp_preload_find_object(uintptr_t addr);

/* Our own object, if it is the anchor (libhp/plan/offset.h) and @settings allow one; or NULL. */
const struct link_map *hp_preload_anchor(const struct hp_settings *settings);
/*
 * Whether to read the headers of @path before a dlopen(), to decide about plugs
 * (libhp/loader/plugs.h). Counts this load, and returns false after many small libraries in a row.
 */
bool hp_preload_may_plug(const char *path);
/*
 * Call these before and after the loader's work for a dlopen() of @path. The second must be called
 * even if the load fails, and may be called without the first. It tells whether other processes
 * will have the new libraries at the same offsets.
 */
void hp_preload_plug(const char *path);
enum hp_offset hp_preload_take_offset(void);
/* After a load with a whole huge page: starts the count of small libraries again. */
void hp_preload_note_large(void);

/* The program is about to add a seccomp filter. Keeps errno. */
void hp_preload_before_filter(void);

#define HP_ABSENT ((void *)1) /* cached by hp_preload_find_next(): no later object has it */
#define HP_NEXT(name)                                                                             \
	({                                                                                        \
		static void *_Atomic cache_;                                                      \
		void *next_ = cache_;                                                             \
		next_ == HP_ABSENT ? NULL : next_ ? next_ : hp_preload_find_next(&cache_, #name); \
	})

#endif
