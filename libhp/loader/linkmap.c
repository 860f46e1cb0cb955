#include "libhp/loader/linkmap.h"

#include <string.h>
#include <sys/auxv.h>

#include "libhp/base/string.h"
#include "libhp/base/sys.h"
#include "libhp/plan/offset.h"

#define SMALLEST_PAGE 4096
#define VERSION_HIDDEN 0x8000

/* glibc's and musl's. Weak, so that neither makes the loader a dependency. */
/* NOLINTNEXTLINE(readability-redundant-declaration) */
extern struct r_debug _r_debug __attribute__((weak));
extern struct r_debug *_dl_debug_addr __attribute__((weak));

const struct link_map *hp_linkmap_head(void)
{
	if (&_r_debug)
		return _r_debug.r_map;
	return &_dl_debug_addr ? _dl_debug_addr->r_map : NULL;
}

/* Stops at the loader, which follows all preloads. Later objects may be unloaded at any time. */
const struct link_map *hp_linkmap_find_preload(const char *name)
{
	const struct link_map *map = &_r_debug ? _r_debug.r_map : NULL;

	while (map && (map = map->l_next) && map->l_addr != _r_debug.r_ldbase)
		if (strcmp(hp_string_base_name(map->l_name), name) == 0)
			return map;
	return NULL;
}

static const Elf64_Dyn *find_entry(const Elf64_Dyn *entry, Elf64_Sxword tag)
{
	for (; entry && entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == tag)
			return entry;
	return NULL;
}

const Elf64_Dyn *hp_linkmap_entry(const struct link_map *map, Elf64_Sxword tag)
{
	return find_entry(map->l_ld, tag);
}

/* glibc relocates these entries where they are writable; musl never does. */
static const void *table_of(const struct link_map *map, Elf64_Sxword tag)
{
	const Elf64_Dyn *entry = hp_linkmap_entry(map, tag);

	if (!entry)
		return NULL;
	return (const void *)(entry->d_un.d_ptr +
			      (entry->d_un.d_ptr < map->l_addr ? map->l_addr : 0));
}

static void *function_at(const struct link_map *map, uint32_t index, const char *name)
{
	const Elf64_Sym *symbols = table_of(map, DT_SYMTAB);
	const Elf64_Half *versions = table_of(map, DT_VERSYM);
	const char *names = table_of(map, DT_STRTAB);

	if (!symbols || !names || symbols[index].st_shndx == SHN_UNDEF ||
	    ELF64_ST_TYPE(symbols[index].st_info) != STT_FUNC ||
	    (versions && versions[index] & VERSION_HIDDEN) ||
	    strcmp(names + symbols[index].st_name, name) != 0)
		return NULL;
	return (void *)(map->l_addr + symbols[index].st_value);
}

static void *find_by_gnu_hash(const struct link_map *map, const uint32_t *table, const char *name)
{
	uint32_t nr_buckets = table[0], first_symbol = table[1], hash = 5381;
	const uint32_t *buckets = table + 4 + 2 * (size_t)table[2], *chain = buckets + nr_buckets;

	for (const char *c = name; *c; c++)
		hash = hash * 33 + (unsigned char)*c;
	for (uint32_t i = nr_buckets ? buckets[hash % nr_buckets] : 0; i; i++) {
		uint32_t link = chain[i - first_symbol];
		void *function = (link | 1) == (hash | 1) ? function_at(map, i, name) : NULL;

		if (function || link & 1)
			return function;
	}
	return NULL;
}

void *hp_linkmap_function(const struct link_map *map, const char *name)
{
	const uint32_t *table = table_of(map, DT_GNU_HASH);
	void *function = NULL;

	if (table)
		return find_by_gnu_hash(map, table, name);
	/* The old table is rare enough for a plain search; its second word counts the symbols. */
	table = table_of(map, DT_HASH);
	for (uint32_t i = 1; table && i < table[1] && !function; i++)
		function = function_at(map, i, name);
	return function;
}

static const Elf64_Dyn *dynamic_of(uintptr_t bias, const struct hp_object *object)
{
	for (size_t i = 0; i < object->nr_phdr; i++)
		if (object->phdr[i].p_type == PT_DYNAMIC)
			return (const Elf64_Dyn *)(bias + object->phdr[i].p_vaddr);
	return NULL;
}

/* Sets the headers, and tells whether they are really those of @map. */
static bool try_headers(const struct link_map *map, const void *phdr, size_t nr_phdr,
			struct hp_object *object)
{
	object->phdr = phdr;
	object->nr_phdr = nr_phdr;
	return map->l_ld && dynamic_of(map->l_addr, object) == map->l_ld;
}

static bool try_page(const struct link_map *map, uintptr_t page, struct hp_object *object)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)page;

	return header && memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
	       header->e_phoff <= SMALLEST_PAGE && header->e_phoff % sizeof(Elf64_Xword) == 0 &&
	       header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr) <= SMALLEST_PAGE &&
	       try_headers(map, (const char *)header + header->e_phoff, header->e_phnum, object);
}

/* Sets the headers if they lie in the first page, as in nearly every library. */
static bool find_headers(const struct link_map *map, struct hp_object *object)
{
	static const int tables[] = { DT_GNU_HASH, DT_HASH, DT_SYMTAB };

	/* Linkers put one of these right behind the headers, and its page is surely readable. */
	for (size_t i = 0; i < HP_ARRAY_SIZE(tables); i++)
		if (try_page(map, hp_round_down((uintptr_t)table_of(map, tables[i]), SMALLEST_PAGE),
			     object))
			return true;
	return false;
}

/* patchelf and BOLT may move the headers to the end of the file. */
static bool read_headers(const struct link_map *map, Elf64_Phdr room[HP_MAX_HEADERS],
			 struct hp_object *object)
{
	int fd = hp_sys_open(AT_FDCWD, map->l_name, O_RDONLY);
	size_t nr_phdr = fd < 0 ? 0 : hp_headers_read(fd, room);

	hp_sys_close(fd);
	return try_headers(map, room, nr_phdr, object);
}

static bool is_vdso(const struct link_map *map)
{
	return map->l_addr && map->l_addr == getauxval(AT_SYSINFO_EHDR);
}

static bool describe_without_call(const struct link_map *map, struct hp_object *object)
{
	*object = (struct hp_object){ .bias = map->l_addr,
				      .page_size = getauxval(AT_PAGESZ),
				      .is_main = map == hp_linkmap_head(),
				      .name = map->l_name };
	return (object->is_main &&
		try_headers(map, (const void *)getauxval(AT_PHDR), getauxval(AT_PHNUM), object)) ||
	       find_headers(map, object);
}

bool hp_linkmap_describe(const struct link_map *map, Elf64_Phdr room[HP_MAX_HEADERS],
			 struct hp_object *object)
{
	return !is_vdso(map) && (describe_without_call(map, object) ||
				 (map->l_addr && hp_sys_is_readable(map->l_addr) &&
				  try_page(map, map->l_addr, object)) ||
				 read_headers(map, room, object));
}

bool hp_linkmap_may_have_page(const struct link_map *map, unsigned int kinds, bool edges)
{
	struct hp_object object;

	if (is_vdso(map))
		return false;
	if (!describe_without_call(map, &object))
		return true;
	for (const Elf64_Phdr *phdr = object.phdr; phdr < object.phdr + object.nr_phdr; phdr++) {
		uintptr_t start = object.bias + phdr->p_vaddr;

		if (phdr->p_type == PT_LOAD && kinds & 1U << hp_kind_of(phdr) &&
		    hp_span_len(hp_span_interior((struct hp_span){ start, start + phdr->p_memsz })))
			return true;
	}
	return edges && hp_span_len(hp_object_span(&object)) >= HP_HUGE_SIZE;
}

bool hp_linkmap_relocates_code(const struct hp_object *object)
{
	const Elf64_Dyn *dynamic = dynamic_of(object->bias, object);
	const Elf64_Dyn *flags = find_entry(dynamic, DT_FLAGS);

	return find_entry(dynamic, DT_TEXTREL) || (flags && flags->d_un.d_val & DF_TEXTREL);
}
