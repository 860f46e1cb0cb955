/*
 * The kernel puts a mapping at one end of the first gap that fits. So map what the loader is about
 * to map, see where it goes, and shorten that gap by a one-page plug until the address is aligned.
 */
#include <string.h>

#include "libhp/base/sys.h"
#include "libhp/headers/headers.h"
#include "libhp/plan/offset.h"
#include "preload/align/align.h"

#define MAX_PLUGS 32

static struct hp_span plugs[MAX_PLUGS];
static size_t nr_plugs;

/* The loader's first mmap() for a library. */
struct mapping {
	int fd; /* -1 for the anonymous reservation inside which it then aligns */
	size_t len;
	uint64_t offset;
	uintptr_t first_address;
	size_t align;
};

static struct mapping foresee(const struct hp_process *process, const struct hp_object *object,
			      int fd)
{
	struct hp_span span = hp_object_span(object);
	struct mapping mapping = { fd, hp_span_len(span), 0, span.start, process->page_size };

	for (size_t i = object->nr_phdr; i--;)
		if (object->phdr[i].p_type == PT_LOAD)
			mapping.offset =
				hp_round_down(object->phdr[i].p_offset, process->page_size);
	if (process->honours_p_align)
		mapping.align = hp_object_align(object);
	/* Either the loader aligns this whatever we do, or it ignores p_align after all. */
	if (mapping.align >= HP_HUGE_SIZE)
		mapping.align = process->page_size;
	if (mapping.align > process->page_size) {
		mapping.fd = -1;
		mapping.offset = 0;
		mapping.len += mapping.align;
	}
	return mapping;
}

static long try_mapping(const struct mapping *mapping)
{
	long addr = hp_sys(mmap, 0, mapping->len, PROT_NONE,
			   MAP_PRIVATE | (mapping->fd < 0 ? MAP_ANONYMOUS : 0), mapping->fd,
			   mapping->offset);

	if (addr >= 0)
		hp_sys(munmap, addr, mapping->len);
	return addr;
}

/* A hint, never MAP_FIXED: another thread may have taken the place. */
static bool plug(uintptr_t addr, size_t len)
{
	long got = hp_sys(mmap, addr, len, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (got >= 0)
		plugs[nr_plugs++] = (struct hp_span){ got, got + len };
	return got >= 0;
}

static void align(const struct mapping *mapping, size_t page_size)
{
	bool is_bottom_up = false;
	long previous = 0;

	while (nr_plugs < MAX_PLUGS) {
		long addr = try_mapping(mapping);
		uintptr_t offset = (addr - mapping->first_address) % HP_HUGE_SIZE;

		if (addr < 0 ||
		    (hp_round_up(addr, mapping->align) - mapping->first_address) % HP_HUGE_SIZE ==
			    0)
			return;
		/* The legacy layout, as with an unlimited stack: a plug above pushes it up. */
		is_bottom_up |= previous && addr > previous;
		previous = addr;
		if (!plug(is_bottom_up ? addr - offset + HP_HUGE_SIZE - page_size :
					 addr - offset + hp_round_up(mapping->len, page_size),
			  page_size))
			return;
	}
}

/* The loader tries many paths, and most libraries are small: one call settles both. */
static bool is_large_file(const char *path)
{
	struct stat st = { 0 };

	/* A bare name is only the start of a search. */
	return *strchrnul(path, '/') && !hp_sys(newfstatat, AT_FDCWD, path, &st, 0) &&
	       S_ISREG(st.st_mode) && (size_t)st.st_size >= HP_HUGE_SIZE;
}

void hp_align_plug(const struct hp_process *process, const char *path)
{
	Elf64_Phdr headers[HP_MAX_HEADERS];
	struct hp_object object = { .phdr = headers, .page_size = process->page_size };
	int fd = is_large_file(path) ? hp_sys_open(AT_FDCWD, path, O_RDONLY) : -1;
	struct mapping mapping;

	if (fd < 0)
		return;
	object.nr_phdr = hp_headers_read(fd, headers);
	if (hp_object_is_worth_aligning(&process->settings, &object)) {
		mapping = foresee(process, &object, fd);
		align(&mapping, process->page_size);
	}
	hp_sys_close(fd);
}

void hp_align_unplug(void)
{
	for (; nr_plugs; nr_plugs--)
		hp_sys(munmap, plugs[nr_plugs - 1].start, hp_span_len(plugs[nr_plugs - 1]));
}
