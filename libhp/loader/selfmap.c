#include "libhp/loader/selfmap.h"

#include <sys/auxv.h>

#include "libhp/base/lock.h"
#include "libhp/base/proc.h"
#include "libhp/base/sys.h"
#include "libhp/headers/headers.h"
#include "libhp/loader/sandbox.h"
#include "libhp/remap/log.h"

/* Cuts @phdr to what @mapped holds of it, and gives the bias that this implies. */
static bool cut_to_mapping(Elf64_Phdr *phdr, struct hp_part mapped, uintptr_t *bias)
{
	struct hp_span in_file = hp_span_common(
		(struct hp_span){ phdr->p_offset, phdr->p_offset + phdr->p_filesz },
		(struct hp_span){ mapped.offset, mapped.offset + hp_span_len(mapped.span) });

	if (phdr->p_type != PT_LOAD || !hp_span_len(in_file))
		return false;
	phdr->p_vaddr += in_file.start - phdr->p_offset;
	phdr->p_offset = in_file.start;
	phdr->p_filesz = phdr->p_memsz = hp_span_len(in_file);
	*bias = mapped.span.start + (in_file.start - mapped.offset) - phdr->p_vaddr;
	return true;
}

static void remap_headers(const struct hp_settings *settings, int fd, struct hp_part mapped,
			  Elf64_Phdr *headers, size_t nr_headers)
{
	struct hp_fd_link link = hp_proc_fd_link(fd);
	struct hp_object object = { .phdr = headers,
				    .nr_phdr = nr_headers,
				    .page_size = getauxval(AT_PAGESZ),
				    .path = hp_proc_real_path(link.path) };
	struct hp_segment segment;
	struct hp_request request = { settings, &object, &segment, HP_AT_MMAP, .fd = fd };
	struct hp_remap_outcome outcome;

	for (size_t i = 0; i < nr_headers; i++) {
		/* No edges: the neighbours need not be where the headers put them. */
		if (!cut_to_mapping(&headers[i], mapped, &object.bias) ||
		    !hp_segment_describe(&object, i, false, &segment) ||
		    segment.prot != mapped.prot)
			continue;
		outcome = hp_remap_segment(&request);
		hp_log_outcome(&request, &outcome);
	}
}

/*
 * Leaves only the pool and thp. Such a mapping may be unmapped without any hook noticing, for
 * example by dlclose(). We can tell a pool page from whatever is mapped there next, but not an
 * anonymous copy. Also, the file may be one that the program only works on, and a copy of that
 * would waste ordinary memory.
 */
static struct hp_settings without_copies(const struct hp_settings *settings)
{
	struct hp_settings rest = *settings;

	rest.nr_backends = 0;
	for (unsigned int i = 0; i < settings->nr_backends; i++)
		if (settings->backends[i] == HP_POOL || settings->backends[i] == HP_THP)
			rest.backends[rest.nr_backends++] = settings->backends[i];
	return rest;
}

void hp_selfmap_remap(const struct hp_settings *settings, int fd, struct hp_part mapped)
{
	struct hp_settings own = without_copies(settings);
	Elf64_Phdr headers[HP_MAX_HEADERS];
	struct hp_held_lock held;
	size_t nr_headers;

	if (!hp_settings_use(settings, HP_POOL) || !hp_sandbox_is_unchanged())
		return;
	nr_headers = hp_headers_read(fd, headers);
	if (!nr_headers)
		return;
	held = hp_lock_take(HP_REMAP_LOCK);
	remap_headers(&own, fd, mapped, headers, nr_headers);
	hp_lock_drop(held);
}
