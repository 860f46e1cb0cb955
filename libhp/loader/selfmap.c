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

/*
 * Leaves only the pool and thp. Such a mapping may be unmapped without any hook noticing, for
 * example by dlclose(). We can tell a pool page from whatever is mapped there next, but not an
 * anonymous copy. Also, the file may be one that the program only works on, and a copy of that
 * would waste ordinary memory.
 */
static struct hp_settings without_copies(struct hp_settings settings)
{
	hp_settings_drop(&settings, HP_SHM);
	hp_settings_drop(&settings, HP_COPY);
	return settings;
}

static void remap_mapped(void *context)
{
	const struct hp_self_mapped *mapped = context;
	struct hp_settings settings = without_copies(*mapped->settings);
	struct hp_fd_link link = hp_proc_fd_link(mapped->fd);
	Elf64_Phdr headers[HP_MAX_HEADERS];
	struct hp_object object = { .phdr = headers,
				    .nr_phdr = hp_headers_read(mapped->fd, headers),
				    .page_size = getauxval(AT_PAGESZ) };
	struct hp_segment segment;
	struct hp_request request = { &settings, &object, &segment, HP_AT_MMAP, .fd = mapped->fd };
	struct hp_remap_outcome outcome;

	object.path = object.nr_phdr ? hp_proc_real_path(link.path) : NULL;
	for (size_t i = 0; i < object.nr_phdr; i++) {
		/* No edges: the neighbours need not be where the headers put them. */
		if (!cut_to_mapping(&headers[i], mapped->part, &object.bias) ||
		    !hp_segment_describe(&object, i, false, &segment) ||
		    segment.prot != mapped->part.prot)
			continue;
		outcome = hp_remap_segment(&request);
		hp_log_outcome(&request, &outcome);
	}
}

void hp_selfmap_remap(struct hp_self_mapped mapped)
{
	if (hp_settings_use(mapped.settings, HP_POOL) && hp_sandbox_is_unchanged())
		hp_lock_run(remap_mapped, &mapped);
}
