/*
 * The kernel puts a mapping at one end of the first gap that fits. So map what the loader is about
 * to map, see where it lands, and shorten that gap by a one-page plug until the landing is aligned.
 */
#include <string.h>

#include "libhp/base/sys.h"
#include "libhp/remap/headers.h"
#include "preload/align/align.h"

#define MAX_PLUGS 32

static struct hp_span plugs[MAX_PLUGS];
static size_t nr_plugs;

/* The loader's first mmap() for a library. */
struct landing {
	int fd; /* -1 for the anonymous reservation inside which it then aligns */
	size_t len;
	uint64_t offset;
	uintptr_t first_address;
	size_t align;
};

static bool is_worth_it(const struct hp_process *process, const struct hp_object *object)
{
	struct hp_segment segment;

	for (size_t i = 0; i < object->nr_phdr; i++)
		if (hp_plan_segment(object, i, process->settings.edges, &segment) &&
		    segment.kind != HP_DATA &&
		    !hp_plan_select(&process->settings, object, &segment))
			return true;
	return false;
}

static struct landing foresee(const struct hp_process *process, const struct hp_object *object,
			      int fd)
{
	struct landing landing = { .fd = fd, .align = process->page_size };

	for (size_t i = 0; i < object->nr_phdr; i++) {
		const Elf64_Phdr *phdr = &object->phdr[i];

		if (phdr->p_type != PT_LOAD)
			continue;
		if (!landing.len) {
			landing.first_address = hp_round_down(phdr->p_vaddr, process->page_size);
			landing.offset = hp_round_down(phdr->p_offset, process->page_size);
		}
		landing.len = phdr->p_vaddr + phdr->p_memsz - landing.first_address;
		if (process->honours_p_align && phdr->p_align > landing.align &&
		    !(phdr->p_align & (phdr->p_align - 1)))
			landing.align = phdr->p_align;
	}
	/* Either the loader aligns this whatever we do, or it ignores p_align after all. */
	if (landing.align >= HP_HUGE_SIZE)
		landing.align = process->page_size;
	if (landing.align > process->page_size) {
		landing.fd = -1;
		landing.offset = 0;
		landing.len += landing.align;
	}
	return landing;
}

static long try_landing(const struct landing *landing)
{
	long addr = hp_sys(mmap, 0, landing->len, PROT_NONE,
			   MAP_PRIVATE | (landing->fd < 0 ? MAP_ANONYMOUS : 0), landing->fd,
			   landing->offset);

	if (addr >= 0)
		hp_sys(munmap, addr, landing->len);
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

static void steer(const struct landing *landing, size_t page_size)
{
	bool is_bottom_up = false;
	long previous = 0;

	while (nr_plugs < MAX_PLUGS) {
		long addr = try_landing(landing);
		uintptr_t phase = (addr - landing->first_address) % HP_HUGE_SIZE;

		if (addr < 0 ||
		    (hp_round_up(addr, landing->align) - landing->first_address) % HP_HUGE_SIZE ==
			    0)
			return;
		/* The legacy layout, as with an unlimited stack: a plug above pushes it up. */
		is_bottom_up |= previous && addr > previous;
		previous = addr;
		if (!plug(is_bottom_up ? addr - phase + HP_HUGE_SIZE - page_size :
					 addr - phase + hp_round_up(landing->len, page_size),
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

void hp_steer_plug(const struct hp_process *process, const char *path)
{
	Elf64_Phdr headers[HP_MAX_HEADERS];
	struct hp_object object = { .phdr = headers, .page_size = process->page_size };
	int fd = is_large_file(path) ? hp_sys_open(AT_FDCWD, path, O_RDONLY) : -1;
	struct landing landing;

	if (fd < 0)
		return;
	object.nr_phdr = hp_headers_read(fd, headers);
	if (is_worth_it(process, &object)) {
		landing = foresee(process, &object, fd);
		steer(&landing, process->page_size);
	}
	hp_sys_close(fd);
}

void hp_steer_unplug(void)
{
	for (; nr_plugs; nr_plugs--)
		hp_sys(munmap, plugs[nr_plugs - 1].start, hp_span_len(plugs[nr_plugs - 1]));
}
