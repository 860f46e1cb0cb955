/*
 * libhp-align.so: an LD_AUDIT module that aligns large libraries to 2 MiB boundaries. It has no
 * libc, and no PLT hooks, which would slow calls down. The loader serialises these calls.
 */
#include <link.h>

#include "preload/align/align.h"

#define EXPORT __attribute__((visibility("default")))

/* NOLINTBEGIN(readability-redundant-declaration): only glibc declares them */
EXPORT unsigned int la_version(unsigned int version);
EXPORT char *la_objsearch(const char *name, uintptr_t *cookie, unsigned int flag);
EXPORT unsigned int la_objopen(struct link_map *map, long space, uintptr_t *cookie);
EXPORT void la_activity(uintptr_t *cookie, unsigned int flag);
/* NOLINTEND(readability-redundant-declaration) */

#define ACTIVITY_CONSISTENT 0

static struct hp_process process;
static bool has_started;
static unsigned int nr_objects;

/* glibc passes constructors the arguments of main(); the auxiliary vector follows them. */
__attribute__((constructor)) static void construct(int argc, char **argv, char **envp)
{
	char **end = envp;

	(void)argc;
	while (*end)
		end++;
	/* The loader may have removed variables, leaving more than one NULL. */
	while (!*end)
		end++;
	for (const Elf64_auxv_t *aux = (const void *)end; aux->a_type != AT_NULL; aux++) {
		if (aux->a_type == AT_PAGESZ)
			process.page_size = aux->a_un.a_val;
		if (aux->a_type == AT_BASE)
			process.has_interpreter = aux->a_un.a_val;
		if (aux->a_type == AT_EXECFN)
			process.file = (const char *)aux->a_un.a_val;
	}
	process.argv = argv;
	process.envp = envp;
	hp_settings_parse(&process.settings, envp);
	/* The program may overwrite these strings, and a library aligned in vain does no harm. */
	process.settings.only = process.settings.skip = NULL;
}

unsigned int la_version(unsigned int version)
{
	/* Version 2 came with glibc 2.35, as did p_align; RHEL 8 and 9 have only the first. */
	process.honours_p_align = version >= 2;
	if (!process.page_size)
		return 0;
	return version >= 2 ? 2 : 1;
}

char *la_objsearch(const char *name, uintptr_t *cookie, unsigned int flag)
{
	(void)cookie;
	(void)flag;
	hp_align_unplug();
	hp_align_plug(&process, name);
	return (char *)name;
}

unsigned int la_objopen(struct link_map *map, long space, uintptr_t *cookie)
{
	(void)space;
	(void)cookie;
	hp_align_unplug();
	/* The program and the loader come first, and their own TLS is always provided for. */
	if (!has_started && ++nr_objects > 2)
		hp_tls_count(&process, map);
	return 0;
}

void la_activity(uintptr_t *cookie, unsigned int flag)
{
	(void)cookie;
	if (flag == ACTIVITY_CONSISTENT) {
		has_started = true;
		hp_align_unplug();
	}
}
