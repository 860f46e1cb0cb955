#include "libhp/core/linkmap.h"

#include <string.h>
#include <sys/auxv.h>

#include "libhp/core/sys.h"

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

const Elf64_Dyn *hp_linkmap_entry(const struct link_map *map, Elf64_Sxword tag)
{
	for (const Elf64_Dyn *entry = map->l_ld; entry && entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == tag)
			return entry;
	return NULL;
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

static bool belongs_to(const struct link_map *map, const Elf64_Phdr *phdr, size_t nr_phdr)
{
	for (size_t i = 0; i < nr_phdr; i++)
		if (phdr[i].p_type == PT_DYNAMIC)
			return map->l_addr + phdr[i].p_vaddr == (uintptr_t)map->l_ld;
	return false;
}

bool hp_linkmap_find_headers(const struct link_map *map, struct hp_object *object)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)map->l_addr;

	if (!header || !hp_sys_is_readable(map->l_addr) ||
	    memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_phoff > SMALLEST_PAGE ||
	    header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr) > SMALLEST_PAGE)
		return false;
	object->phdr = (const Elf64_Phdr *)(map->l_addr + header->e_phoff);
	object->nr_phdr = header->e_phnum;
	return belongs_to(map, object->phdr, object->nr_phdr);
}

struct search {
	const struct link_map *map;
	struct hp_object *object;
};

static int match_headers(struct dl_phdr_info *info, size_t size, void *context)
{
	struct search *search = context;

	(void)size;
	search->object->phdr = info->dlpi_phdr;
	search->object->nr_phdr = info->dlpi_phnum;
	return info->dlpi_addr == search->map->l_addr &&
	       belongs_to(search->map, info->dlpi_phdr, info->dlpi_phnum);
}

bool hp_linkmap_describe(const struct link_map *map, struct hp_object *object)
{
	*object = (struct hp_object){ .bias = map->l_addr,
				      .page_size = getauxval(AT_PAGESZ),
				      .is_main = map == hp_linkmap_head(),
				      .name = map->l_name };
	if (map->l_addr && map->l_addr == getauxval(AT_SYSINFO_EHDR))
		return false;
	return hp_linkmap_find_headers(map, object) ||
	       dl_iterate_phdr(match_headers, &(struct search){ map, object });
}
