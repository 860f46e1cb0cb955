/*
 * With any auditor, glibc sizes static TLS before it loads the start-up libraries, which then have
 * to fit into a small surplus or fail to load. A surplus large enough for every program would come
 * out of each thread's stack, and break those that ask for small ones. So a program whose libraries
 * need more than there is starts over without this module, before any of its code has run.
 */
#include <string.h>

#include "libhp/base/string.h"
#include "libhp/loader/linkmap.h"
#include "preload/align/align.h"

#define TUNABLE "glibc.rtld.optional_static_tls="
#define DEFAULT_OPTIONAL_TLS 512

/* What glibc's default surplus can spare, or what the tunable adds to it. */
static size_t allowance(const struct hp_process *process)
{
	char **tunables = hp_align_find_variable(process->envp, "GLIBC_TUNABLES=");
	size_t size = DEFAULT_OPTIONAL_TLS;

	/* The tunable is older than audit version 2, but that is the sign that we have. */
	for (const char *at = tunables && process->honours_p_align ? *tunables : ""; *at; at++) {
		const char *digits = at;

		if (hp_string_starts(at, TUNABLE)) {
			digits += strlen(TUNABLE);
			size = hp_string_take_number(&digits, 10);
		}
	}
	return size > 2 * DEFAULT_OPTIONAL_TLS ? size - DEFAULT_OPTIONAL_TLS : DEFAULT_OPTIONAL_TLS;
}

/*
 * Under an auditor, glibc gets a start-up library's TLS from malloc() on first use, unless it is
 * all initial-exec. If that library's own malloc() uses it, the two call each other without end.
 */
static bool is_wrapping_malloc(const struct link_map *map)
{
	const Elf64_Dyn *flags = hp_linkmap_entry(map, DT_FLAGS);

	return hp_linkmap_function(map, "malloc") &&
	       !hp_linkmap_function(map, "__libc_start_main") &&
	       !(flags && flags->d_un.d_val & DF_STATIC_TLS);
}

/* SIZE_MAX / 4 stands for "cannot be provided for". */
static size_t tls_size(const struct link_map *map)
{
	struct hp_object object;

	if (!hp_linkmap_find_headers(map, &object))
		return SIZE_MAX / 4;
	for (const Elf64_Phdr *phdr = object.phdr; phdr < object.phdr + object.nr_phdr; phdr++)
		/* The surplus cannot honour an alignment above the thread descriptor's. */
		if (phdr->p_type == PT_TLS)
			return phdr->p_align > 64 || is_wrapping_malloc(map) ?
				       SIZE_MAX / 4 :
				       phdr->p_memsz + phdr->p_align;
	return 0;
}

void hp_tls_count(const struct hp_process *process, const struct link_map *map)
{
	static bool has_tried;
	static size_t total;

	/* The vDSO has no file, and no TLS. */
	if (has_tried || hp_string_starts(map->l_name, "linux-vdso"))
		return;
	total += tls_size(map);
	if (total > DEFAULT_OPTIONAL_TLS && total > allowance(process)) {
		has_tried = true;
		hp_align_restart(process);
	}
}
