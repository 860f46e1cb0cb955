#include "libhp/plan/segment.h"

#include <sys/mman.h>

#include "libhp/settings/glob.h"

/* Beyond any user address, and low enough that no sum or rounding overflows. */
#define LIMIT ((uint64_t)1 << 60)

static bool is_sane(const struct hp_object *object, const Elf64_Phdr *phdr)
{
	return phdr->p_vaddr + object->bias < LIMIT && phdr->p_offset < LIMIT &&
	       phdr->p_memsz < LIMIT && phdr->p_filesz <= phdr->p_memsz;
}

static struct hp_span span_of(const struct hp_object *object, const Elf64_Phdr *phdr, size_t len)
{
	uintptr_t start = object->bias + phdr->p_vaddr;

	return (struct hp_span){ start, start + len };
}

static int prot_of(const Elf64_Phdr *phdr)
{
	return (phdr->p_flags & PF_R ? PROT_READ : 0) | (phdr->p_flags & PF_W ? PROT_WRITE : 0) |
	       (phdr->p_flags & PF_X ? PROT_EXEC : 0);
}

/* What the loader maps from the file for @phdr. */
static struct hp_part part_of(const struct hp_object *object, const Elf64_Phdr *phdr)
{
	struct hp_span bytes = span_of(object, phdr, phdr->p_filesz);
	struct hp_span mapped = hp_span_exterior(bytes, object->page_size);

	return (struct hp_part){ mapped, phdr->p_offset - (bytes.start - mapped.start),
				 prot_of(phdr) };
}

struct hp_part hp_part_clip(struct hp_part part, struct hp_span span)
{
	struct hp_span common = hp_span_common(part.span, span);

	return (struct hp_part){ common, part.offset + (common.start - part.span.start),
				 part.prot };
}

static void add_part(struct hp_segment *segment, struct hp_part part)
{
	part = hp_part_clip(part, hp_extents_hull(&segment->pages));
	if (hp_span_len(part.span))
		segment->parts[segment->nr_parts++] = part;
}

/* The larger side of @bytes that RELRO leaves. */
static struct hp_span without_relro(const struct hp_object *object, struct hp_span bytes)
{
	for (size_t i = 0; i < object->nr_phdr; i++) {
		const Elf64_Phdr *phdr = &object->phdr[i];
		struct hp_span relro = span_of(object, phdr, phdr->p_memsz);
		struct hp_span before = { bytes.start, relro.start };
		struct hp_span after = { relro.end, bytes.end };

		if (phdr->p_type == PT_GNU_RELRO && hp_span_overlaps(relro, bytes))
			bytes = hp_span_len(before) > hp_span_len(after) ? before : after;
	}
	return bytes;
}

/* Whether a header other than @a and @b covers a part of @page. */
static bool is_used_by_other(const struct hp_object *object, struct hp_span page,
			     const Elf64_Phdr *a, const Elf64_Phdr *b)
{
	for (size_t i = 0; i < object->nr_phdr; i++) {
		const Elf64_Phdr *phdr = &object->phdr[i];

		if ((phdr->p_type == PT_LOAD || phdr->p_type == PT_GNU_RELRO) && phdr != a &&
		    phdr != b && hp_span_overlaps(span_of(object, phdr, phdr->p_memsz), page))
			return true;
	}
	return false;
}

/* Whether read-only data fills @rest, the part of @page outside @code. Sets @filler to it. */
static bool find_filler(const struct hp_object *object, const Elf64_Phdr *code, struct hp_span page,
			struct hp_span rest, struct hp_part *filler)
{
	if (!hp_span_len(rest))
		return !is_used_by_other(object, page, code, NULL);
	for (size_t i = 0; i < object->nr_phdr; i++) {
		const Elf64_Phdr *phdr = &object->phdr[i];
		struct hp_part part = hp_part_clip(part_of(object, phdr), page);

		if (phdr->p_type == PT_LOAD && part.prot == PROT_READ && is_sane(object, phdr) &&
		    phdr->p_filesz == phdr->p_memsz && part.span.start == rest.start &&
		    part.span.end == rest.end && !is_used_by_other(object, page, code, phdr)) {
			*filler = part;
			return true;
		}
	}
	return false;
}

static bool matches(const char *globs, const struct hp_object *object)
{
	return (object->name && hp_glob_any(globs, object->name)) ||
	       (object->path && hp_glob_any(globs, object->path));
}

static void find_edges(const struct hp_object *object, const Elf64_Phdr *phdr,
		       struct hp_segment *segment)
{
	struct hp_part code = part_of(object, phdr), head = { 0 }, tail = { 0 };
	struct hp_span outer = hp_span_exterior(code.span, HP_HUGE_SIZE);
	struct hp_span first = { outer.start, outer.start + HP_HUGE_SIZE };
	struct hp_span last = { outer.end - HP_HUGE_SIZE, outer.end };
	struct hp_span covered = span_of(object, phdr, phdr->p_filesz);
	bool is_fixed = object->phdr->p_vaddr != object->phdr->p_offset;

	if (find_filler(object, phdr, last, (struct hp_span){ code.span.end, last.end }, &tail))
		covered.end = last.end;
	/*
	 * py-spy takes the first executable mapping of the program or of libpython for the start of
	 * its code, so that page stays. At a fixed address, it also works with no such mapping.
	 */
	if (object->is_main ? !is_fixed || covered.end != last.end : matches("libpython*", object))
		covered.start = first.end;
	else if (find_filler(object, phdr, first, (struct hp_span){ first.start, code.span.start },
			     &head))
		covered.start = first.start;
	hp_extents_set(&segment->pages, covered);
	add_part(segment, head);
	add_part(segment, code);
	add_part(segment, tail);
}

static void find_pages(const struct hp_object *object, const Elf64_Phdr *phdr, bool edges,
		       struct hp_segment *segment)
{
	size_t len = segment->kind == HP_DATA ? phdr->p_memsz : phdr->p_filesz;
	struct hp_span bytes = span_of(object, phdr, len), rest = without_relro(object, bytes);

	hp_extents_set(&segment->pages, rest);
	if (edges && segment->kind == HP_CODE && len && hp_span_len(rest) == phdr->p_memsz)
		find_edges(object, phdr, segment);
	else
		add_part(segment, part_of(object, phdr));
	if (!segment->pages.count)
		segment->reason =
			hp_span_len(hp_span_interior(bytes)) ? HP_RELRO : HP_NO_WHOLE_PAGE;
}

/*
 * The huge page that must stay mapped from the file. Programs find a library by its line with
 * offset 0 in /proc/self/maps, and needrestart looks for an executable line. With edges, a main
 * program needs none, since both can find it through /proc/self/exe.
 */
static struct hp_span page_to_keep(const struct hp_object *object, bool edges,
				   const struct hp_segment *segment)
{
	struct hp_span pages = hp_extents_hull(&segment->pages), code = segment->bytes;
	struct hp_span first = { pages.start, pages.start + HP_HUGE_SIZE };
	struct hp_span last = { pages.end - HP_HUGE_SIZE, pages.end };

	if (!segment->nr_parts || (edges && object->is_main))
		return (struct hp_span){ 0 };
	if (segment->parts[0].offset == 0)
		return first;
	if (!edges || segment->kind != HP_CODE || code.start < pages.start || code.end > pages.end)
		return (struct hp_span){ 0 };
	/* The edges cover all the code, so give up the one that holds less of it. */
	return first.end - code.start < code.end - last.start ? first : last;
}

bool hp_segment_describe(const struct hp_object *object, size_t index, bool edges,
			 struct hp_segment *segment)
{
	const Elf64_Phdr *phdr = &object->phdr[index];

	if (phdr->p_type != PT_LOAD)
		return false;
	*segment = (struct hp_segment){
		.index = index,
		.kind = hp_kind_of(phdr),
		.marked = phdr->p_flags & HP_PF_MARK,
		.prot = prot_of(phdr),
		.reason = is_sane(object, phdr) ? HP_OK : HP_BAD_HEADER,
	};
	if (segment->reason)
		return true;
	segment->bytes = span_of(object, phdr, phdr->p_memsz);
	find_pages(object, phdr, edges, segment);
	segment->kept = page_to_keep(object, edges, segment);
	return true;
}

enum hp_reason hp_segment_select(const struct hp_settings *settings, const struct hp_object *object,
				 const struct hp_segment *segment)
{
	bool whole_file = object->is_main ? settings->program : settings->libraries;

	if (segment->reason)
		return segment->reason;
	if (settings->vetoed || (!whole_file && !settings->marked))
		return HP_NOT_SELECTED;
	if (!(settings->kinds & 1U << segment->kind))
		return HP_KIND_OFF;
	if ((settings->only && !matches(settings->only, object)) ||
	    (settings->skip && matches(settings->skip, object)))
		return HP_FILTERED;
	if (!whole_file && !segment->marked)
		return HP_NOT_MARKED;
	if (settings->has_bad_profile)
		return HP_BAD_PROFILE;
	return settings->nr_backends ? HP_OK : HP_NO_BACKEND;
}

struct hp_extents hp_segment_movable(const struct hp_segment *segment)
{
	struct hp_extents movable = segment->pages;

	hp_extents_cut(&movable, segment->kept);
	return movable;
}
