#include "libhp/remap/source.h"

#include <string.h>
#include <sys/auxv.h>

#include "libhp/base/proc.h"
#include "libhp/base/sys.h"
#include "libhp/headers/headers.h"

#define PAGEMAP_PRESENT ((uint64_t)1 << 63)
#define PAGEMAP_SWAPPED ((uint64_t)1 << 62)
#define PAGEMAP_FILE ((uint64_t)1 << 61)
#define CHUNK 4096

/* A walk over /proc/self/maps that stops at the first page that is not as the loader mapped it. */
struct check {
	const struct hp_segment *segment;
	struct hp_span rest;
	struct hp_mapping file; /* the first file mapping */
};

static bool is_as_loaded(struct check *check, const struct hp_mapping *mapping)
{
	const struct hp_segment *segment = check->segment;
	struct hp_span span = hp_span_common(mapping->span, check->rest);
	size_t from_file = 0;

	if (span.start != check->rest.start || !mapping->is_private)
		return false;
	if (!check->file.inode)
		check->file = *mapping;
	for (size_t i = 0; i < segment->nr_parts; i++) {
		struct hp_part part = hp_part_clip(segment->parts[i], span);

		if (!hp_span_len(part.span))
			continue;
		/* An earlier backend may have made an edge executable. */
		if (!mapping->inode || mapping->inode != check->file.inode ||
		    mapping->device != check->file.device ||
		    (mapping->prot != part.prot && mapping->prot != segment->prot) ||
		    mapping->offset + (part.span.start - mapping->span.start) != part.offset)
			return false;
		from_file += hp_span_len(part.span);
	}
	return from_file || (!mapping->inode && mapping->prot == segment->prot);
}

static bool check_mapping(const struct hp_mapping *mapping, void *context)
{
	struct check *check = context;

	if (!is_as_loaded(check, mapping))
		return false;
	check->rest.start = mapping->span.end;
	return hp_span_len(check->rest) > 0;
}

bool hp_file_is_mapped(int fd, struct stat *st, const struct hp_mapping *mapped)
{
	struct hp_mapping probe;
	long addr;
	int err;

	if (hp_sys_fstat(fd, st) || !S_ISREG(st->st_mode))
		return false;
	if (st->st_dev == mapped->device && st->st_ino == mapped->inode)
		return true;
	/* On overlayfs and btrfs, maps and stat() disagree. So map the file, and ask maps again. */
	addr = hp_sys(mmap, 0, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
	if (addr < 0)
		return false;
	err = hp_mapping_find(addr, &probe);
	hp_sys(munmap, addr, 1);
	return !err && probe.device == mapped->device && probe.inode == mapped->inode;
}

static bool is_mapped_file(struct hp_source *source, const struct hp_mapping *mapped)
{
	return hp_file_is_mapped(source->file.fd, &source->st, mapped);
}

static enum hp_reason open_file(struct hp_source *source, const struct hp_mapping *mapped)
{
	const struct hp_object *object = source->object;
	const char *names[] = { object->path, object->is_main ? HP_SELF "/exe" : object->name };
	int err = 0;

	if (source->is_self_mapped)
		return is_mapped_file(source, mapped) ? HP_OK : HP_FILE_CHANGED;
	for (size_t i = 0; i < HP_ARRAY_SIZE(names); i++) {
		if (!names[i])
			continue;
		source->file = source->may_be_locked ?
				       hp_file_open(names[i]) :
				       (struct hp_file){ hp_sys_open(AT_FDCWD, names[i], O_RDONLY),
							 false };
		err = source->file.fd;
		if (err >= 0 && is_mapped_file(source, mapped))
			return HP_OK;
		hp_file_close(source->file);
		source->file.fd = -1;
	}
	return hp_reason_of(err, HP_FILE_CHANGED);
}

enum hp_reason hp_source_read_notes(struct hp_source *source)
{
	if (!hp_notes_read(source->file.fd, source->object, &source->notes))
		return HP_FILE_CHANGED;
#ifdef __aarch64__
	/* PROT_BTI and HWCAP2_BTI, which old headers lack. */
	if (source->notes.wants_bti && source->segment->kind == HP_CODE &&
	    !source->is_self_mapped && getauxval(AT_HWCAP2) & 1 << 17)
		source->extra_prot = 0x10;
#endif
	return HP_OK;
}

static enum hp_reason check_pages(const struct hp_source *source, const char *maps,
				  struct hp_span pages, struct hp_mapping *file)
{
	struct check check = { .segment = source->segment, .rest = pages };
	int err = hp_mappings_visit(maps, pages.start, check_mapping, &check);

	*file = check.file;
	if (err)
		return hp_reason_of(err, HP_NO_PROC);
	return hp_span_len(check.rest) ? HP_MAPPING_CHANGED : HP_OK;
}

enum hp_reason hp_source_check_by(struct hp_source *source, const char *maps, struct hp_span pages)
{
	struct hp_mapping file;
	enum hp_reason reason = check_pages(source, maps, pages, &file);

	return reason || is_mapped_file(source, &file) ? reason : HP_FILE_CHANGED;
}

enum hp_reason hp_source_check(struct hp_source *source, struct hp_span pages)
{
	return hp_source_check_by(source, HP_OWN_MAPS, pages);
}

enum hp_reason hp_source_open(struct hp_source *source)
{
	struct hp_mapping file;
	enum hp_reason reason =
		check_pages(source, HP_OWN_MAPS, hp_extents_hull(&source->segment->pages), &file);

	if (reason || !source->segment->nr_parts)
		return reason;
	reason = open_file(source, &file);
	if (reason)
		return reason;
	if (source->segment->kind != HP_DATA)
		source->pagemap = hp_sys_open(AT_FDCWD, HP_SELF "/pagemap", O_RDONLY);
	return hp_source_read_notes(source);
}

void hp_source_close(struct hp_source *source)
{
	hp_file_close(source->file);
	hp_sys_close(source->pagemap);
}

static int read_part(const struct hp_source *source, struct hp_part part, char *buffer)
{
	size_t len = hp_span_len(part.span);
	long got = hp_file_read(source->file.fd, buffer, len, part.offset);

	if (got < 0)
		return (int)got;
	/* A mapping shows zeros in what the file leaves of its last page. */
	if (len - got >= source->object->page_size)
		return -EIO;
	memset(buffer + got, 0, len - got);
	return 0;
}

int hp_source_read(const struct hp_source *source, struct hp_span span, void *buffer)
{
	int err = 0;

	for (size_t i = 0; i < source->segment->nr_parts && !err; i++) {
		struct hp_part part = hp_part_clip(source->segment->parts[i], span);

		if (hp_span_len(part.span))
			err = read_part(source, part,
					(char *)buffer + (part.span.start - span.start));
	}
	return err;
}

/* If pagemap cannot be read, every page counts. */
struct hp_span hp_source_next_private(const struct hp_source *source, struct hp_span *rest)
{
	static uint64_t entries[HP_HUGE_SIZE / CHUNK] HP_BULK;
	size_t page_size = source->object->page_size;
	struct hp_span run = { rest->start, rest->start };

	while (hp_span_len(*rest) && !hp_span_len(run)) {
		struct hp_span batch = hp_span_common(*rest, hp_span_page(rest->start));
		size_t count = hp_round_up(hp_span_len(batch), page_size) / page_size;
		long len = (long)(count * sizeof(entries[0]));
		bool is_known = hp_sys(pread64, source->pagemap, entries, len,
				       rest->start / page_size * sizeof(entries[0])) == len;

		for (size_t i = 0; i < count; i++) {
			rest->start += page_size;
			if (!is_known || (entries[i] & (PAGEMAP_PRESENT | PAGEMAP_SWAPPED) &&
					  !(entries[i] & PAGEMAP_FILE)))
				run.end = rest->start;
			else if (hp_span_len(run))
				break;
			else
				run.start = rest->start;
		}
	}
	return run;
}

/* The bytes decide, because older kernels do not flag huge pages of a file as file pages. */
static bool is_patched(const struct hp_source *source, struct hp_span span)
{
	static char chunk[CHUNK] HP_BULK;
	struct hp_span run;

	while (hp_span_len(run = hp_source_next_private(source, &span)))
		for (uintptr_t at = run.start; at < run.end; at += CHUNK)
			if (hp_source_read(source, (struct hp_span){ at, at + CHUNK }, chunk) ||
			    memcmp(chunk, (const void *)at, CHUNK) != 0)
				return true;
	return false;
}

struct hp_span hp_source_next_unpatched(const struct hp_source *source, struct hp_span *rest)
{
	struct hp_span run = { rest->start, rest->start };

	while (rest->start < rest->end) {
		bool patched = is_patched(source, hp_span_page(rest->start));

		rest->start += HP_HUGE_SIZE;
		if (!patched)
			run.end = rest->start;
		else if (hp_span_len(run))
			break;
		else
			run.start = rest->start;
	}
	return run;
}

int hp_source_prot(const struct hp_source *source, struct hp_part part)
{
	return part.prot | (part.prot & PROT_EXEC ? source->extra_prot : 0);
}

void hp_source_map_back(const struct hp_source *source, struct hp_span span)
{
	for (size_t i = 0; i < source->segment->nr_parts; i++) {
		struct hp_part part = hp_part_clip(source->segment->parts[i], span);

		if (hp_span_len(part.span) && !hp_sys_is_readable(part.span.start))
			hp_sys(mmap, part.span.start, hp_span_len(part.span),
			       hp_source_prot(source, part), MAP_PRIVATE | MAP_FIXED,
			       source->file.fd, part.offset);
	}
}

struct hp_hash hp_source_key(const struct hp_source *source, struct hp_hash file,
			     const struct hp_extents *pages)
{
	const struct hp_segment *segment = source->segment;
	struct hp_hash key = file;

	hp_extents_foreach(extent, pages) {
		for (size_t i = 0; i < segment->nr_parts; i++) {
			struct hp_part part = hp_part_clip(segment->parts[i], *extent);

			hp_hash_add(&key, part.offset);
			hp_hash_add(&key, hp_span_len(part.span));
		}
	}
	return key;
}
