#include "libhp/base/maps.h"

#include <limits.h>
#include <string.h>

#include "libhp/base/proc.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"

/*
 * PROCMAP_QUERY, from Linux 6.11, finds one mapping directly. Reading the text up to each segment
 * takes a tenth of the start-up of a program with hundreds of libraries.
 */
#define QUERY 0xc0686611
#define QUERY_PROT_MASK 7 /* the same bits as PROT_* */
#define QUERY_SHARED 8
#define QUERY_OR_NEXT 0x10

struct query {
	uint64_t size, options, addr;
	uint64_t start, end, flags, page_size, offset, inode;
	uint32_t major, minor, path_size, build_id_size;
	char *path, *build_id;
};

struct walk {
	const char *maps;
	uintptr_t from;
	bool wants_paths;
	bool (*visit)(const struct hp_mapping *mapping, void *context);
	void *context;
};

/* As stat() encodes it; makedev() is a libc call when not optimised. */
static dev_t device_of(uint64_t major, uint64_t minor)
{
	return (minor & 0xff) | major << 8 | (minor & ~0xffUL) << 12;
}

static bool take_field(const char **cursor, unsigned int base, const char *next, uint64_t *value)
{
	return hp_take_number(cursor, base, value) && hp_take(cursor, next);
}

bool hp_mapping_parse(const char *line, struct hp_mapping *mapping)
{
	uint64_t major, minor;
	const char *perms;

	if (!take_field(&line, 16, "-", &mapping->span.start) ||
	    !take_field(&line, 16, " ", &mapping->span.end))
		return false;
	perms = line;
	line = strchrnul(perms, ' ');
	if (line - perms != 4 || !*line++ || !take_field(&line, 16, " ", &mapping->offset) ||
	    !take_field(&line, 16, ":", &major) || !take_field(&line, 16, " ", &minor))
		return false;
	mapping->prot = (perms[0] == 'r' ? PROT_READ : 0) | (perms[1] == 'w' ? PROT_WRITE : 0) |
			(perms[2] == 'x' ? PROT_EXEC : 0);
	mapping->is_private = perms[3] == 'p';
	mapping->device = device_of(major, minor);
	hp_take_number(&line, 10, &mapping->inode);
	while (*line == ' ')
		line++;
	mapping->path = line;
	return true;
}

static int query_next(int fd, const struct walk *walk, struct hp_mapping *mapping)
{
	static char path[PATH_MAX] HP_BULK;
	struct query query = { .size = sizeof(query),
			       .options = QUERY_OR_NEXT,
			       .addr = walk->from };
	int err;

	if (walk->wants_paths) {
		query.path = path;
		query.path_size = sizeof(path);
	}
	err = hp_sys(ioctl, fd, QUERY, &query);
	*mapping = (struct hp_mapping){ .span = { query.start, query.end },
					.prot = query.flags & QUERY_PROT_MASK,
					.is_private = !(query.flags & QUERY_SHARED),
					.offset = query.offset,
					.device = device_of(query.major, query.minor),
					.inode = query.inode,
					.path = query.path_size ? path : "" };
	return err;
}

static bool visit_line(char *line, void *context)
{
	const struct walk *walk = context;
	struct hp_mapping mapping;

	return !hp_mapping_parse(line, &mapping) || mapping.span.end <= walk->from ||
	       walk->visit(&mapping, walk->context);
}

static int walk_mappings(struct walk walk)
{
	int fd = hp_sys_open(AT_FDCWD, walk.maps, O_RDONLY), err;
	struct hp_mapping mapping;

	if (fd < 0)
		return fd;
	while (!(err = query_next(fd, &walk, &mapping)) && walk.visit(&mapping, walk.context))
		walk.from = mapping.span.end;
	if (err && err != -ENOENT)
		err = hp_proc_lines_of(fd, visit_line, &walk);
	hp_sys_close(fd);
	return err == -ENOENT ? 0 : err;
}

int hp_mappings_visit(const char *maps, uintptr_t from,
		      bool (*visit)(const struct hp_mapping *mapping, void *context), void *context)
{
	return walk_mappings((struct walk){ maps, from, false, visit, context });
}

static bool take_first(const struct hp_mapping *mapping, void *first)
{
	*(struct hp_mapping *)first = *mapping;
	return false;
}

int hp_mapping_find(uintptr_t addr, struct hp_mapping *mapping)
{
	int err;

	mapping->span = (struct hp_span){ 0 };
	err = walk_mappings((struct walk){ HP_OWN_MAPS, addr, true, take_first, mapping });
	return hp_span_has(mapping->span, addr) ? 0 : err ? err : -EFAULT;
}
