#include "preload/next.h"

#include "libhp/base/string.h"
#include "libhp/base/sys.h"
#include "libhp/loader/linkmap.h"

#ifndef __GLIBC__
extern Elf64_Dyn _DYNAMIC[];
#endif

const struct link_map *hp_preload_own_object(void)
{
	const struct link_map *map = hp_linkmap_head();

	while (map && map->l_ld != _DYNAMIC)
		map = map->l_next;
	return map;
}

/* The symbol of engine.h tells our library from others, whatever its file name is. */
bool hp_preload_is_instance(const struct link_map *map)
{
	return hp_linkmap_function(map, "hp_preload_engine_2");
}

bool hp_preload_has_earlier_instance(void)
{
	const struct link_map *map = hp_preload_own_object();

	while (map && (map = map->l_prev) && map->l_prev)
		if (hp_preload_is_instance(map))
			return true;
	return false;
}

/*
 * No lock is needed: the search ends at libc, and start-up objects never leave the list. Only
 * dlopen() and its relatives can come after libc, in the libdl of glibc before 2.34.
 */
void *hp_preload_find_next(void *_Atomic *cache, const char *name)
{
	const struct link_map *map = hp_preload_own_object();
	bool may_follow_libc = hp_string_starts(name, "dl");

	while (map && (map = map->l_next)) {
		void *function = hp_linkmap_function(map, name);

		if (function && !hp_preload_is_instance(map)) {
			*cache = function;
			return function;
		}
		if (!may_follow_libc && hp_linkmap_function(map, "getauxval") &&
		    hp_linkmap_function(map, "__libc_start_main")) {
			*cache = HP_ABSENT;
			break;
		}
	}
	return NULL;
}

/* On both architectures, a function may be called with more integers than it takes. */
typedef long any_fn(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f);
typedef long syscall_fn(long number, long a, long b, long c, long d, long e, long f);

/* An IFUNC resolver may call us before the loader has relocated us. Then we cannot call libc. */
static long syscall_without_libc(long number, long a, long b, long c, long d, long e, long f)
{
	long result = hp_syscall6(number, a, b, c, d, e, f);

	return (unsigned long)result > -4096UL ? -1 : result;
}

void *hp_preload_next_syscall(void)
{
	void *next = HP_NEXT(syscall);

	return next ? next : (void *)syscall_without_libc;
}

long hp_call_pass(const struct hp_call *call)
{
	const uintptr_t *arg = call->arg;
	long result;

	if (!call->next)
		return ((syscall_fn *)hp_preload_next_syscall())(call->number, arg[0], arg[1],
								 arg[2], arg[3], arg[4], arg[5]);
	result = ((any_fn *)call->next)(arg[0], arg[1], arg[2], arg[3], arg[4], arg[5]);
	if (call->number == SYS_mmap || call->number == SYS_mremap || call->number == SYS_shmat)
		return result;
	return (int)result;
}

bool hp_preload_handles_are_link_maps(void)
{
	static _Atomic int answer; /* 0 until it is known */

	for (const struct link_map *map = answer ? NULL : hp_preload_own_object();
	     map && !answer && (map = map->l_next);)
		if ((hp_linkmap_function(map, "dlopen") || hp_linkmap_function(map, "dlclose")) &&
		    !hp_preload_is_instance(map))
			answer = hp_linkmap_function(map, "dlinfo") ? 1 : -1;
	return answer > 0;
}

const struct link_map *hp_preload_find_object(uintptr_t addr)
{
	/* struct dl_find_object, which older headers lack. */
	struct {
		uint64_t flags, start, end;
		const struct link_map *map;
		uint64_t rest[16];
	} answer;
	int (*find_object)(uintptr_t addr, void *answer) = HP_NEXT(_dl_find_object);

	return find_object && find_object(addr, &answer) == 0 ? answer.map : NULL;
}
