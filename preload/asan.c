/*
 * GCC's AddressSanitizer refuses to start unless it is the first library, since an earlier one
 * could replace malloc(). We do not, so we switch that check off where only we would trip it.
 */
#include <string.h>
#include <sys/auxv.h>

#include "libhp/base/string.h"
#include "preload/preload.h"

#define NO_CHECK "verify_asan_link_order=0:"

static bool would_be_first(void)
{
	const struct link_map *map = hp_linkmap_head();

	while (map && (map = map->l_next))
		if (map->l_addr != getauxval(AT_SYSINFO_EHDR) && !hp_preload_is_instance(map))
			return hp_linkmap_function(map, "__asan_init");
	return false;
}

/* This hides the function of that name in any later library, so it passes their options on. */
HP_EXPORT const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
	static char options[4096] HP_BULK;
	const char *(*next)(void) = HP_NEXT(__asan_default_options);
	const char *theirs = next ? next() : NULL;
	struct hp_strbuf text = HP_STRBUF(options);

	if (!theirs)
		theirs = "";
	if (!would_be_first() || sizeof(NO_CHECK) + strlen(theirs) > sizeof(options))
		return theirs;
	hp_strbuf_add(&text, NO_CHECK);
	hp_strbuf_add(&text, theirs);
	return options;
}
