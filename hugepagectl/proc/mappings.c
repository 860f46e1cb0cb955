#include "hugepagectl/proc/mappings.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "hugepagectl/proc/process_state.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"
#include "libhp/cache/cache.h"
#include "libhp/remap/source.h"

/* In mappings. A JIT can have many thousands in a row; a moved segment has far fewer. */
#define MAX_DISTANCE 512

static void read_field(struct hp_mapping *mapping, const char *line)
{
	if (hp_string_starts(line, "AnonHugePages:") || hp_string_starts(line, "FilePmdMapped:") ||
	    hp_string_starts(line, "ShmemPmdMapped:"))
		mapping->huge_bytes += strtoul(strchr(line, ':') + 1, NULL, 10) * 1024;
	if (!hp_string_starts(line, "VmFlags:"))
		return;
	mapping->is_advised = strstr(line, " hg");
	mapping->is_hugetlb = strstr(line, " ht");
	/* Its pages are all there, whether or not this process has touched them yet. */
	if (mapping->is_hugetlb)
		mapping->huge_bytes = hp_span_len(mapping->span);
}

int mappings_parse(FILE *file, struct mappings *mappings)
{
	char *line = NULL;
	size_t size = 0;
	int err;

	*mappings = (struct mappings){ 0 };
	while (getline(&line, &size, file) > 0) {
		struct hp_mapping mapping = { 0 };

		/* Most lines are fields that do not matter here. */
		if (*line >= 'B' && *line <= 'Z' && !strchr("FSV", *line))
			continue;
		*strchrnul(line, '\n') = '\0';
		if (hp_mapping_parse(line, &mapping)) {
			mapping.path = cli_must(strdup(mapping.path));
			*cli_append(mappings->items, mappings->count) = mapping;
		} else if (mappings->count) {
			read_field(&mappings->items[mappings->count - 1], line);
		}
	}
	err = ferror(file) ? -errno : 0;
	free(line);
	return err;
}

/* In maps, a newline looks the same as the four characters \012. The link has the real name. */
static void read_real_path(pid_t pid, struct hp_mapping *mapping)
{
	char *link = cli_text("%s/%" PRIxPTR "-%" PRIxPTR, process_path(pid, "map_files").text,
			      mapping->span.start, mapping->span.end);
	char path[PATH_MAX] = "";

	if (readlink(link, path, sizeof(path) - 1) > 0) {
		free((char *)mapping->path);
		mapping->path = cli_must(strdup(path));
	}
	free(link);
}

static int read_file(pid_t pid, const char *name, struct mappings *mappings)
{
	FILE *file = fopen(process_path(pid, name).text, "re");
	char buffer[16384]; /* libc would read /proc in pieces of 1 KiB */
	int err;

	*mappings = (struct mappings){ 0 };
	if (!file)
		return errno == ENOENT ? -ESRCH : -errno;
	setvbuf(file, buffer, _IOFBF, sizeof(buffer));
	err = mappings_parse(file, mappings);
	fclose(file);
	for (size_t i = 0; i < mappings->count; i++)
		if (strstr(mappings->items[i].path, "\\012"))
			read_real_path(pid, &mappings->items[i]);
	return err;
}

int mappings_read(pid_t pid, struct mappings *mappings)
{
	return read_file(pid, "maps", mappings);
}

int mappings_read_huge(pid_t pid, struct mappings *mappings)
{
	return read_file(pid, "smaps", mappings);
}

/* The index of the first mapping that ends after @addr, or else their number. */
static size_t mappings_from(const struct mappings *mappings, uintptr_t addr)
{
	size_t low = 0, high = mappings->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (mappings->items[middle].span.end > addr)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

const struct hp_mapping *mappings_at(const struct mappings *mappings, uintptr_t addr)
{
	size_t i = mappings_from(mappings, addr);

	return i < mappings->count && mappings->items[i].span.start <= addr ? &mappings->items[i] :
									      NULL;
}

size_t mappings_huge_bytes(const struct mappings *mappings, struct hp_span span)
{
	size_t sum = 0;

	for (size_t i = mappings_from(mappings, span.start);
	     i < mappings->count && mappings->items[i].span.start < span.end; i++)
		sum += MIN(mappings->items[i].huge_bytes,
			   hp_span_len(hp_span_common(mappings->items[i].span, span)));
	return sum;
}

void mappings_free(struct mappings *mappings)
{
	for (size_t i = 0; i < mappings->count; i++)
		free((char *)mappings->items[i].path);
	free(mappings->items);
	*mappings = (struct mappings){ 0 };
}

bool mapping_is_image(const struct hp_mapping *mapping)
{
	return hp_cache_origin(mapping->path).is_shared;
}

bool mapping_may_be_moved(const struct hp_mapping *mapping)
{
	return !mapping->inode || mapping->is_hugetlb ||
	       hp_cache_origin(mapping->path).backend != HP_SMALL;
}

/* The nearest file in @direction, 1 or -1, that no gap separates from mapping @index. */
static const struct hp_mapping *next_file(const struct mappings *mappings, size_t index,
					  int direction)
{
	for (int i = 0; i < MAX_DISTANCE && index + direction < mappings->count;
	     i++, index += direction) {
		const struct hp_mapping *next = &mappings->items[index + direction];
		const struct hp_mapping *low = direction > 0 ? next - 1 : next;

		if (low->span.end != low[1].span.start)
			return NULL;
		if (!mapping_may_be_moved(next))
			return next;
	}
	return NULL;
}

/*
 * Moved code has lost its name, but lies between mappings of its file; or, when the file's first
 * page has moved too, just below one that does not start the file.
 */
const struct hp_mapping *mappings_owner(const struct mappings *mappings, size_t index)
{
	const struct hp_mapping *code = &mappings->items[index], *below, *above;

	if (!mapping_may_be_moved(code))
		return code;
	below = next_file(mappings, index, -1);
	above = next_file(mappings, index, 1);
	if (!above || !above->offset)
		return code->inode ? below : NULL;
	return below && below->inode == above->inode && below->offset < above->offset ? below :
											above;
}

/* Takes @found, an O_PATH descriptor. */
static int open_if_mapped(int found, const struct hp_mapping *mapping, struct hp_elf *elf)
{
	struct stat st = { 0 };
	int err = -ENOENT;

	if (found >= 0 && !fstat(found, &st))
		err = S_ISREG(st.st_mode) ? hp_elf_open(hp_proc_fd_link(found).path, elf) :
					    -ENOEXEC;
	hp_sys_close(found);
	if (err)
		return err == -ENOEXEC && st.st_ino == mapping->inode ? err : -ENOENT;
	if (hp_file_is_mapped(elf->fd, &st, mapping))
		return 0;
	hp_elf_close(elf);
	return -ENOENT;
}

/* In a container the path starts at the process's root; after chroot(), at ours. */
int mapping_open_elf(pid_t pid, const struct hp_mapping *mapping, struct hp_elf *elf)
{
	int err = open_if_mapped(process_find_path(pid, mapping->path), mapping, elf);

	return err == -ENOENT ?
		       open_if_mapped(hp_sys_open(AT_FDCWD, mapping->path, O_PATH), mapping, elf) :
		       err;
}
