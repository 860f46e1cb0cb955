/* Finding the function that a hook passes its call on to, and our own place among the objects. */
#ifndef HP_PRELOAD_NEXT_H
#define HP_PRELOAD_NEXT_H

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

/* A hook is a function that this library exports under the name of a libc function. */
#define HP_EXPORT __attribute__((visibility("default")))

/*
 * Like dlsym(RTLD_NEXT), which we cannot use: it may call malloc(), clears the program's dlerror(),
 * takes a lock, is not safe in a signal handler, and on old glibc needs libdl. Remembers the answer
 * in *@cache. Gives NULL when no later object has the function.
 */
void *hp_preload_find_next(void *_Atomic *cache, const char *name);

#define HP_ABSENT ((void *)1) /* cached by hp_preload_find_next(): no later object has it */
#define HP_NEXT(name)                                                                             \
	({                                                                                        \
		static void *_Atomic cache_;                                                      \
		void *next_ = cache_;                                                             \
		next_ == HP_ABSENT ? NULL : next_ ? next_ : hp_preload_find_next(&cache_, #name); \
	})

/* A system call on its way from the program to the next interposer or the kernel. */
struct hp_call {
	long number; /* SYS_* */
	uintptr_t arg[6];
	void *next; /* the next function of that name; NULL to go through syscall() */
};

/* On failure it returns -1 and sets errno, as libc does. */
long hp_call_pass(const struct hp_call *call);
/* The next syscall(), or a stand-in. */
void *hp_preload_next_syscall(void);

/* libhp-preload.so itself. */
const struct link_map *hp_preload_own_object(void);
/* A process can have the runtime twice: from LD_PRELOAD, and from /etc/ld.so.preload. */
bool hp_preload_is_instance(const struct link_map *map);
bool hp_preload_has_earlier_instance(void);

/* Whether the next dlopen() returns the loader's struct link_map. An interposer may not. */
bool hp_preload_handles_are_link_maps(void);

/* The object that holds @addr, or NULL; always NULL before glibc 2.35. No lock, no system call. */
const struct link_map *hp_preload_find_object(uintptr_t addr);

#endif
