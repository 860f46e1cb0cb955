/*
 * GCC's AddressSanitizer refuses to start unless dl_iterate_phdr() lists it as the first library,
 * since an earlier one could replace malloc(). We do not. So in a process where only we come before
 * it, that function lists us last. In every other process the call goes straight to libc.
 *
 * The sanitizer has an option for this, but a program's own __asan_default_options() would replace
 * ours.
 */
#include <stdatomic.h>
#include <sys/auxv.h>

#include "libhp/loader/linkmap.h"
#include "preload/next.h"
#include "preload/stub.h"

typedef int visit_fn(struct dl_phdr_info *info, size_t size, void *context);
typedef int iterate_fn(visit_fn *visit, void *context);

struct pass {
	visit_fn *visit;
	void *context;
	bool wants_ours;
};

/* The first library that is neither the vDSO nor ours. It stops early at one of ours at @bias. */
static const struct link_map *skip_ours(uintptr_t bias)
{
	const struct link_map *map = hp_linkmap_head();

	while (map && (map = map->l_next))
		if (map->l_addr != getauxval(AT_SYSINFO_EHDR) &&
		    (!hp_preload_is_instance(map) || map->l_addr == bias))
			break;
	return map;
}

static bool is_sanitizer_next(void)
{
	static atomic_int answer; /* 0 until it is known */
	const struct link_map *map = answer ? NULL : skip_ours(0);

	if (map)
		answer = hp_linkmap_function(map, "__asan_init") ? 1 : -1;
	return answer > 0;
}

static int visit_some(struct dl_phdr_info *info, size_t size, void *context)
{
	const struct pass *pass = context;
	bool is_ours = hp_preload_is_instance(skip_ours(info->dlpi_addr));

	return is_ours == pass->wants_ours ? pass->visit(info, size, pass->context) : 0;
}

/* We cannot call libc until the loader has relocated us. */
static int iterate_nothing(visit_fn *visit, void *context)
{
	(void)visit;
	(void)context;
	return 0;
}

static iterate_fn *next_iterate(void)
{
	iterate_fn *next = HP_NEXT(dl_iterate_phdr);

	return next ? next : iterate_nothing;
}

static int iterate_ours_last(visit_fn *visit, void *context)
{
	int result = next_iterate()(visit_some, &(struct pass){ visit, context, false });

	return result ? result : next_iterate()(visit_some, &(struct pass){ visit, context, true });
}

/* A stub and not a wrapper, because glibc picks the namespace by the return address. */
HP_CHOOSER choose_dl_iterate_phdr(void)
{
	return is_sanitizer_next() ? iterate_ours_last : next_iterate();
}
HP_STUB(dl_iterate_phdr);
