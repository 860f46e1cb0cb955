#include "libhp/core/source.h"

#include <string.h>
#include <sys/auxv.h>

#include "libhp/core/proc.h"
#include "libhp/core/sys.h"

#define PAGEMAP_PRESENT ((uint64_t)1 << 63)
#define PAGEMAP_SWAPPED ((uint64_t)1 << 62)
#define PAGEMAP_FILE ((uint64_t)1 << 61)
#define CHUNK 4096

enum hp_reason hp_reason_of(long err, enum hp_reason otherwise)
{
	return err == -EMFILE || err == -ENFILE ? HP_NO_DESCRIPTOR : otherwise;
}

uint64_t hp_inode_id(const struct stat *st)
{
	return hp_hash_stir(hp_hash_stir(st->st_dev) ^ st->st_ino) | 1;
}

static void hash_time(struct hp_hash *hash, struct timespec time)
{
	hp_hash_add(hash, time.tv_sec);
	hp_hash_add(hash, time.tv_nsec);
}

uint64_t hp_file_id(const struct stat *st)
{
	struct hp_hash hash = { hp_inode_id(st), st->st_size };

	hash_time(&hash, st->st_mtim);
	return hash.low | 1;
}

/* A walk over /proc/self/maps that stops at the first page that is not as planned. */
struct audit {
	const struct hp_segment *segment;
	struct hp_span rest;
	struct hp_mapping file; /* the first file mapping */
};

static bool is_as_planned(struct audit *audit, const struct hp_mapping *mapping)
{
	const struct hp_segment *segment = audit->segment;
	struct hp_span span = hp_span_common(mapping->span, audit->rest);
	size_t from_file = 0;

	if (span.start != audit->rest.start || !mapping->is_private)
		return false;
	if (!audit->file.inode)
		audit->file = *mapping;
	for (size_t i = 0; i < segment->nr_parts; i++) {
		struct hp_part part = hp_part_clip(segment->parts[i], span);

		if (!hp_span_len(part.span))
			continue;
		/* An earlier backend may have made an edge executable. */
		if (!mapping->inode || mapping->inode != audit->file.inode ||
		    mapping->device != audit->file.device ||
		    (mapping->prot != part.prot && mapping->prot != segment->prot) ||
		    mapping->offset + (part.span.start - mapping->span.start) != part.offset)
			return false;
		from_file += hp_span_len(part.span);
	}
	return from_file || (!mapping->inode && mapping->prot == segment->prot);
}

static bool audit_line(char *line, void *context)
{
	struct audit *audit = context;
	struct hp_mapping mapping;

	if (!hp_mapping_parse(line, &mapping) || mapping.span.end <= audit->rest.start)
		return true;
	if (!is_as_planned(audit, &mapping))
		return false;
	audit->rest.start = mapping.span.end;
	return hp_span_len(audit->rest) > 0;
}

static bool is_mapped_file(struct hp_source *source, const struct hp_mapping *mapped)
{
	struct hp_mapping probe;
	long addr;
	int err;

	if (hp_sys_fstat(source->fd, &source->st) || !S_ISREG(source->st.st_mode))
		return false;
	if (source->st.st_dev == mapped->device && source->st.st_ino == mapped->inode)
		return true;
	/* On overlayfs and btrfs, maps and stat() disagree about one file: compare like with like.
	 */
	addr = hp_sys(mmap, 0, 1, PROT_NONE, MAP_PRIVATE, source->fd, 0);
	if (addr < 0)
		return false;
	err = hp_mapping_find(addr, &probe);
	hp_sys(munmap, addr, 1);
	return !err && probe.device == mapped->device && probe.inode == mapped->inode;
}

static enum hp_reason open_file(struct hp_source *source, const struct hp_mapping *mapped)
{
	const struct hp_object *object = source->object;
	const char *names[] = { object->path, object->is_main ? "/proc/self/exe" : object->name };
	int err = 0;

	if (source->is_borrowed)
		return is_mapped_file(source, mapped) ? HP_OK : HP_FILE_CHANGED;
	for (size_t i = 0; i < HP_ARRAY_SIZE(names); i++) {
		source->fd = err = names[i] ? hp_sys_open(AT_FDCWD, names[i], O_RDONLY) : -ENOENT;
		if (source->fd >= 0 && is_mapped_file(source, mapped))
			return HP_OK;
		hp_sys_close(source->fd);
		source->fd = -1;
	}
	return hp_reason_of(err, HP_FILE_CHANGED);
}

static enum hp_reason read_notes(struct hp_source *source)
{
	for (size_t i = 0; i < source->object->nr_phdr; i++) {
		const Elf64_Phdr *phdr = &source->object->phdr[i];
		unsigned char bytes[512];
		long len = phdr->p_filesz < sizeof(bytes) ? phdr->p_filesz : sizeof(bytes);

		if (phdr->p_type != PT_NOTE)
			continue;
		len = hp_sys(pread64, source->fd, bytes, len, phdr->p_offset);
		if (len < 0)
			return HP_FILE_CHANGED;
		hp_notes_parse(&source->notes, bytes, len, phdr->p_align);
	}
#ifdef __aarch64__
	/* PROT_BTI and HWCAP2_BTI, which old headers lack. */
	if (source->notes.wants_bti && source->segment->kind == HP_CODE && !source->is_borrowed &&
	    getauxval(AT_HWCAP2) & 1 << 17)
		source->extra_prot = 0x10;
#endif
	return HP_OK;
}

enum hp_reason hp_source_open(struct hp_source *source)
{
	struct audit audit = { .segment = source->segment, .rest = source->segment->pages };
	int err = hp_proc_lines("/proc/self/maps", audit_line, &audit);
	enum hp_reason reason;

	if (err)
		return hp_reason_of(err, HP_NO_PROC);
	if (hp_span_len(audit.rest))
		return HP_MAPPING_CHANGED;
	if (!source->segment->nr_parts)
		return HP_OK;
	reason = open_file(source, &audit.file);
	if (reason || source->segment->kind == HP_DATA)
		return reason;
	source->pagemap = hp_sys_open(AT_FDCWD, "/proc/self/pagemap", O_RDONLY);
	return read_notes(source);
}

void hp_source_close(struct hp_source *source)
{
	if (!source->is_borrowed)
		hp_sys_close(source->fd);
	hp_sys_close(source->pagemap);
}

static int read_part(const struct hp_source *source, struct hp_part part, char *buffer)
{
	for (size_t done = 0, len = hp_span_len(part.span); done < len;) {
		long got =
			hp_sys(pread64, source->fd, buffer + done, len - done, part.offset + done);

		if (got < 0)
			return got;
		if (got == 0) {
			/* A mapping shows zeros in what the file leaves of its last page. */
			if (part.offset + len - source->st.st_size >= source->object->page_size)
				return -EIO;
			memset(buffer + done, 0, len - done);
			break;
		}
		done += got;
	}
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

bool hp_source_equals(const struct hp_source *source, struct hp_span span, const void *bytes)
{
	static char chunk[CHUNK] HP_BULK;

	for (uintptr_t at = span.start; at < span.end; at += CHUNK)
		if (hp_source_read(source, (struct hp_span){ at, at + CHUNK }, chunk) ||
		    memcmp(chunk, (const char *)bytes + (at - span.start), CHUNK) != 0)
			return false;
	return true;
}

/*
 * pagemap tells which pages could be private copies without touching any. It is only a filter:
 * older kernels do not call huge file pages file pages, and it may be unreadable.
 */
static bool is_patched(const struct hp_source *source, uintptr_t addr)
{
	static uint64_t entries[HP_HUGE_SIZE / CHUNK] HP_BULK;
	size_t page_size = source->object->page_size, count = HP_HUGE_SIZE / page_size;
	long len = (long)(count * sizeof(entries[0]));
	bool is_known = hp_sys(pread64, source->pagemap, entries, len,
			       addr / page_size * sizeof(entries[0])) == len;

	for (size_t i = 0; i < count; i++, addr += page_size) {
		bool is_files = entries[i] & PAGEMAP_FILE ||
				!(entries[i] & (PAGEMAP_PRESENT | PAGEMAP_SWAPPED));

		if (!(is_known && is_files) &&
		    !hp_source_equals(source, (struct hp_span){ addr, addr + page_size },
				      (const void *)addr))
			return true;
	}
	return false;
}

struct hp_span hp_source_next_unpatched(const struct hp_source *source, struct hp_span *rest)
{
	struct hp_span run = { rest->start, rest->start };

	while (rest->start < rest->end) {
		bool patched = is_patched(source, rest->start);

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

void hp_source_map_back(const struct hp_source *source, struct hp_span span)
{
	for (size_t i = 0; i < source->segment->nr_parts; i++) {
		struct hp_part part = hp_part_clip(source->segment->parts[i], span);

		if (hp_span_len(part.span) && !hp_sys_is_readable(part.span.start))
			hp_sys(mmap, part.span.start, hp_span_len(part.span),
			       part.prot | (part.prot & PROT_EXEC ? source->extra_prot : 0),
			       MAP_PRIVATE | MAP_FIXED, source->fd, part.offset);
	}
}

/*
 * The change time cannot be set, so it exposes a replacement of equal name, size and mtime. Each
 * container sees a shared layer under a device number of its own, and overlayfs may put the layer's
 * index into the inode's high bits: where a build id vouches for the content, both are left out.
 */
struct hp_hash hp_source_key(const struct hp_source *source)
{
	const struct hp_segment *segment = source->segment;
	struct hp_hash key = source->notes.build_id;

	hp_hash_add(&key, source->notes.has_build_id ? (uint32_t)source->st.st_ino :
						       hp_inode_id(&source->st));
	hp_hash_add(&key, source->st.st_size);
	hash_time(&key, source->st.st_mtim);
	hash_time(&key, source->st.st_ctim);
	for (size_t i = 0; i < segment->nr_parts; i++) {
		struct hp_part part = hp_part_clip(segment->parts[i], segment->movable);

		hp_hash_add(&key, part.offset);
		hp_hash_add(&key, hp_span_len(part.span));
	}
	return key;
}

/* squashfs and its like keep whole seconds, often the same ones in every build. */
bool hp_source_key_is_weak(const struct hp_source *source)
{
	return !source->notes.has_build_id && !source->st.st_ctim.tv_nsec;
}
