/* What the hooks share. */
#ifndef HP_PRELOAD_H
#define HP_PRELOAD_H

#include "libhp/core/scan.h"

#define HP_EXPORT __attribute__((visibility("default")))

/* NULL before the start, and when the variables select nothing. */
extern const struct hp_scan *_Atomic hp_preload_scan;

/* Set while a load may have happened that no hook has heard of. */
extern _Atomic bool hp_preload_is_behind;

/* Remaps the objects that are new; see hp_scan_new(). Keeps errno. */
void hp_preload_catch_up(uintptr_t starting);

/*
 * Like dlsym(RTLD_NEXT), which itself will not do: it may call malloc(), clears the program's
 * dlerror(), is not safe in a signal handler, and on old glibc needs libdl. Remembers the answer in
 * *@cache. Gives @otherwise when no later object has the function.
 */
void *hp_preload_find_next(void *_Atomic *cache, const char *name, void *otherwise);

#define HP_NEXT(name, otherwise)                                                                \
	({                                                                                      \
		static void *_Atomic cache_;                                                    \
		void *next_ = cache_;                                                           \
		(__typeof__(&(name)))(next_ ? next_ :                                           \
					      hp_preload_find_next(&cache_, #name, otherwise)); \
	})

#endif
