#include "libhp/headers/tables.h"

#include <string.h>

#include "libhp/base/sys.h"
#include "libhp/headers/headers.h"

#define SECTIONS_OFFSET (sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr))
#define TABLE_ALIGN 64
#define LOAD_ALIGN 4096

struct search {
	int fd;
	uint64_t size;
	Elf64_Ehdr header;
	uint64_t names_offset;
	struct hp_tables *tables;
	uint64_t end; /* of the image so far */
};

static bool read_section(const struct search *search, size_t index, Elf64_Shdr *section)
{
	*section = (Elf64_Shdr){ 0 };
	return index < search->header.e_shnum &&
	       hp_read_exactly(search->fd, section, sizeof(*section),
			       search->header.e_shoff + index * sizeof(*section));
}

static const struct hp_table *find_table(const struct hp_tables *tables, size_t index)
{
	for (size_t i = 0; i < tables->count; i++)
		if (tables->items[i].index == index)
			return &tables->items[i];
	return NULL;
}

static bool add_table(struct search *search, size_t index, Elf64_Shdr *section)
{
	struct hp_tables *tables = search->tables;

	if (!index || !read_section(search, index, section) || section->sh_type == SHT_NOBITS ||
	    section->sh_offset > search->size ||
	    section->sh_size > search->size - section->sh_offset)
		return false;
	if (find_table(tables, index))
		return true;
	if (tables->count == HP_MAX_TABLES)
		return false;
	tables->items[tables->count++] =
		(struct hp_table){ index, section->sh_offset, search->end, section->sh_size };
	search->end = hp_round_up(search->end + section->sh_size, TABLE_ALIGN);
	return true;
}

static bool is_for_unwinding(const struct search *search, const Elf64_Shdr *section)
{
	char name[16] = "";

	hp_sys(pread64, search->fd, name, sizeof(name) - 1,
	       search->names_offset + section->sh_name);
	return strcmp(name, ".eh_frame") == 0 || strcmp(name, ".eh_frame_hdr") == 0;
}

/* The full symbol table has all that the dynamic one has. */
static bool add_tables(struct search *search)
{
	size_t symbols = 0;
	Elf64_Shdr section;

	if (!add_table(search, search->header.e_shstrndx, &section))
		return false;
	search->names_offset = section.sh_offset;
	for (size_t i = 1; read_section(search, i, &section); i++) {
		if (section.sh_type == SHT_SYMTAB || (section.sh_type == SHT_DYNSYM && !symbols))
			symbols = i;
		else if (section.sh_flags & SHF_ALLOC && is_for_unwinding(search, &section))
			add_table(search, i, &section);
	}
	return add_table(search, symbols, &section) && add_table(search, section.sh_link, &section);
}

void hp_tables_find(int fd, uint64_t size, const struct hp_extents *pages, struct hp_tables *tables)
{
	struct search search = { .fd = fd, .size = size, .tables = tables };
	const Elf64_Ehdr *header = &search.header;

	*tables = (struct hp_tables){ 0 };
	if (pages->count > 1 || !hp_header_read(fd, &search.header) ||
	    header->e_shentsize != sizeof(Elf64_Shdr) || header->e_shnum > HP_MAX_SECTIONS)
		return;
	search.end =
		hp_round_up(SECTIONS_OFFSET + header->e_shnum * sizeof(Elf64_Shdr), TABLE_ALIGN);
	if (add_tables(&search))
		tables->len = hp_round_up(search.end, HP_HUGE_SIZE);
}

static void rewrite_section(const struct hp_table *table, Elf64_Shdr *section)
{
	if (table) {
		section->sh_offset = table->to;
	} else if (section->sh_flags & SHF_ALLOC) {
		section->sh_type = SHT_NOBITS;
		section->sh_flags &= SHF_ALLOC | SHF_WRITE | SHF_EXECINSTR | SHF_TLS;
		section->sh_offset = section->sh_entsize = section->sh_link = section->sh_info = 0;
	} else {
		*section = (Elf64_Shdr){ 0 };
	}
}

static bool write_headers(const struct hp_tables *tables, int fd, struct hp_span code, char *page)
{
	Elf64_Ehdr *header = (Elf64_Ehdr *)page;
	Elf64_Shdr *sections = (Elf64_Shdr *)(page + SECTIONS_OFFSET);

	if (!hp_header_read(fd, header) || header->e_shnum > HP_MAX_SECTIONS ||
	    !hp_read_exactly(fd, sections, header->e_shnum * sizeof(*sections), header->e_shoff))
		return false;
	for (size_t i = 0; i < header->e_shnum; i++)
		rewrite_section(find_table(tables, i), &sections[i]);
	header->e_entry = 0;
	header->e_phoff = sizeof(*header);
	header->e_phentsize = sizeof(Elf64_Phdr);
	header->e_phnum = 1;
	header->e_shoff = SECTIONS_OFFSET;
	*(Elf64_Phdr *)(header + 1) = (Elf64_Phdr){ .p_type = PT_LOAD,
						    .p_flags = PF_R | PF_X,
						    .p_offset = tables->len,
						    .p_vaddr = code.start,
						    .p_paddr = code.start,
						    .p_filesz = hp_span_len(code),
						    .p_memsz = hp_span_len(code),
						    .p_align = LOAD_ALIGN };
	return true;
}

int hp_tables_read(const struct hp_tables *tables, int fd, struct hp_span code, size_t offset,
		   void *page)
{
	if (!offset && !write_headers(tables, fd, code, page))
		return -EIO;
	for (const struct hp_table *table = tables->items; table < tables->items + tables->count;
	     table++) {
		struct hp_span piece =
			hp_span_common(hp_span_page(offset),
				       (struct hp_span){ table->to, table->to + table->len });

		if (hp_span_len(piece) &&
		    !hp_read_exactly(fd, (char *)page + (piece.start - offset), hp_span_len(piece),
				     table->from + (piece.start - table->to)))
			return -EIO;
	}
	return 0;
}
