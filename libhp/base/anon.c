#include "libhp/base/anon.h"

#include <string.h>

#include "libhp/base/sys.h"

#define BLOCK_SIZE 16384

static long map_anonymous(size_t len, int prot)
{
	long start = hp_sys(mmap, 0, len + HP_HUGE_SIZE, prot, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	long aligned;

	if (start < 0)
		return start;
	aligned = (long)hp_round_up(start, HP_HUGE_SIZE);
	if (aligned > start)
		hp_sys(munmap, start, aligned - start);
	hp_sys(munmap, aligned + len, start + HP_HUGE_SIZE - aligned);
	return aligned;
}

long hp_map_aligned(size_t len, int prot, int flags, int fd, uint64_t offset)
{
	long room = map_anonymous(len, PROT_NONE), addr;

	if (room < 0)
		return room;
	addr = hp_sys(mmap, room, len, prot, flags | MAP_FIXED, fd, offset);
	if (addr < 0)
		hp_sys(munmap, room, len);
	return addr;
}

long hp_anon_map(size_t len)
{
	long addr = map_anonymous(len, PROT_READ | PROT_WRITE);

	if (addr >= 0)
		hp_sys(madvise, addr, len, MADV_HUGEPAGE);
	return addr;
}

long hp_anon_move(uintptr_t from, struct hp_span to)
{
	size_t len = hp_span_len(to);
	long addr = hp_sys(mremap, from, len, len, MREMAP_MAYMOVE | MREMAP_FIXED, to.start);

	return addr < 0 ? addr : 0;
}

/* Strings follow each other in a block, up to an empty one. */
struct block {
	struct block *next;
	size_t size;
	char strings[];
};

const char *hp_string_keep(const char *string)
{
	static struct block *first;
	size_t size = strlen(string) + 1;

	for (struct block **block = &first; size > 1; block = &(*block)->next) {
		size_t new_size = hp_round_up(sizeof(**block) + size + 1, BLOCK_SIZE);
		long addr = *block ? (long)*block :
				     hp_sys(mmap, 0, new_size, PROT_READ | PROT_WRITE,
					    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		char *kept;

		if (addr < 0)
			return NULL;
		*block = (struct block *)addr;
		if (!(*block)->size)
			(*block)->size = new_size;
		for (kept = (*block)->strings; *kept; kept += strlen(kept) + 1)
			if (strcmp(kept, string) == 0)
				return kept;
		if (kept + size < (char *)*block + (*block)->size)
			return memcpy(kept, string, size);
	}
	return "";
}
