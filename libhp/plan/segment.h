/*
 * Which huge pages of which segments can be remapped. Pure, and shared by the runtime and the
 * tools, so that a plan cannot disagree with a run. Safe on any header values.
 */
#ifndef HP_PLAN_SEGMENT_H
#define HP_PLAN_SEGMENT_H

#include <elf.h>

#include "libhp/plan/extents.h"
#include "libhp/plan/reason.h"
#include "libhp/settings/settings.h"

#define HP_PF_MARK 0x01000000U	    /* in p_flags; openEuler's PF_HUGEPAGE */
#define HP_PF_HUGETLBFS 0x00100000U /* libhugetlbfs's bit: shown, never changed */

/*
 * An edge is a huge page that holds one end of the code, and read-only data beside it. So a segment
 * has up to three parts: the code, and with edges a read-only neighbour on each side.
 */
#define HP_MAX_PARTS 3

/* An ELF file at a load address. The tools widen ELF32 headers and assume a bias of 0. */
struct hp_object {
	const Elf64_Phdr *phdr;
	size_t nr_phdr;
	uintptr_t bias;
	size_t page_size; /* the base page */
	bool is_main;
	const char *name; /* as the loader knows it; may be NULL */
	const char *path; /* absolute, without symlinks; may be NULL */
};

/* Pages that the loader mapped from one place in the file. */
struct hp_part {
	struct hp_span span;
	uint64_t offset;
	int prot;
};

struct hp_segment {
	size_t index; /* in the whole program header table */
	enum hp_kind kind;
	bool marked;
	int prot;
	struct hp_span bytes;	 /* the segment itself */
	struct hp_extents pages; /* its whole huge pages, edges included; never RELRO */
	struct hp_span kept;	 /* one of them that must stay on the file, or empty */
	enum hp_reason reason;	 /* why pages is empty, or HP_OK */
	/* The file's bytes in pages, in address order. For data, BSS is what they leave out. */
	struct hp_part parts[HP_MAX_PARTS];
	size_t nr_parts;
};

static inline enum hp_kind hp_kind_of(const Elf64_Phdr *phdr)
{
	return phdr->p_flags & PF_W ? HP_DATA : phdr->p_flags & PF_X ? HP_CODE : HP_RODATA;
}

/* Describes program header @index. False when it is not a PT_LOAD. */
bool hp_segment_describe(const struct hp_object *object, size_t index, bool edges,
			 struct hp_segment *segment);

/* HP_OK when @settings select @segment and it has pages, or else the reason. */
enum hp_reason hp_segment_select(const struct hp_settings *settings, const struct hp_object *object,
				 const struct hp_segment *segment);

/* The pages of @segment that may leave the file. */
struct hp_extents hp_segment_movable(const struct hp_segment *segment);

/* What of @part lies in @span. */
struct hp_part hp_part_clip(struct hp_part part, struct hp_span span);

#endif
