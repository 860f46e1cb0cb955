/* What the hooks share. */
#ifndef HP_PRELOAD_H
#define HP_PRELOAD_H

#include "libhp/loader/scan.h"

#define HP_EXPORT __attribute__((visibility("default")))

/* NULL before the start, and when the variables select nothing. It may be asleep: see start.c. */
extern const struct hp_scan *_Atomic hp_preload_scan;
/* Goes up whenever an object announces itself. */
extern _Atomic unsigned int hp_preload_nr_announcements;

/* Reads the variables and remaps the start-up objects, the first time. Keeps errno. */
void hp_preload_start(void);
/* The scan if something is selected, or NULL. Wakes the runtime if it is asleep. Keeps errno. */
const struct hp_scan *hp_preload_wake(void);
/* Only once. NULL when nothing is selected. The environment may be read only at the start. */
const struct hp_settings *hp_preload_read_settings(bool is_host_wide, bool with_environment);

/*
 * Like dlsym(RTLD_NEXT), which itself will not do: it may call malloc(), clears the program's
 * dlerror(), takes a lock, is not safe in a signal handler, and on old glibc needs libdl. Remembers
 * the answer in *@cache. Gives NULL when no later object has the function.
 */
void *hp_preload_find_next(void *_Atomic *cache, const char *name);

/* libhp-preload.so itself. */
const struct link_map *hp_preload_own_object(void);
/* A process can have the runtime twice: from LD_PRELOAD, and from /etc/ld.so.preload. */
bool hp_preload_is_instance(const struct link_map *map);
bool hp_preload_has_earlier_instance(void);

/* Whether the next dlopen() returns the loader's struct link_map. An interposer may not. */
bool hp_preload_has_plain_handles(void);

/* The object that holds @addr, or NULL; always NULL before glibc 2.35. No lock, no system call. */
const struct link_map *hp_preload_find_object(uintptr_t addr);

/* Our own object if it is an anchor (libhp/plan/offset.h) and @settings allow one, or NULL. */
const struct link_map *hp_preload_anchor(const struct hp_settings *settings);
/* Whether a dlopen() of @path is worth a look. Each call uses up some patience. */
bool hp_preload_may_plug(const char *path);
/*
 * Around the loader's work for a dlopen() of @path. The second must follow on every way out, and
 * may be called without the first. It tells about the offsets of the new libraries.
 */
void hp_preload_plug(const char *path);
enum hp_offset hp_preload_unplug(void);
/* After a load that brought a whole huge page. */
void hp_preload_note_large(void);

/* The program is about to add a seccomp filter. Keeps errno. */
void hp_preload_before_filter(void);

#define HP_ABSENT ((void *)1) /* in such a cache */
#define HP_NEXT(name)                                                                             \
	({                                                                                        \
		static void *_Atomic cache_;                                                      \
		void *next_ = cache_;                                                             \
		next_ == HP_ABSENT ? NULL : next_ ? next_ : hp_preload_find_next(&cache_, #name); \
	})

#endif
