#include "hugepagectl/perf-map/symbols.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hugepagectl/util/cli.h"

#define MAX_BUILD_ID 64 /* bytes */

/* The next section of @type after @section, which may be NULL. */
static Elf_Scn *next_section(Elf *elf, Elf_Scn *section, GElf_Word type)
{
	GElf_Shdr header;

	while ((section = elf_nextscn(elf, section)))
		if (gelf_getshdr(section, &header) && header.sh_type == type)
			break;
	return section;
}

static bool find_build_id(Elf_Data *notes, char hex[2 * MAX_BUILD_ID + 1])
{
	size_t next = 0, name_at, id_at;
	GElf_Nhdr note;

	while ((next = gelf_getnote(notes, next, &note, &name_at, &id_at))) {
		const unsigned char *bytes = notes->d_buf;

		if (note.n_type != NT_GNU_BUILD_ID || note.n_namesz != sizeof(ELF_NOTE_GNU) ||
		    memcmp(bytes + name_at, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)) != 0 ||
		    note.n_descsz < 2 || note.n_descsz > MAX_BUILD_ID)
			continue;
		for (size_t i = 0; i < note.n_descsz; i++)
			sprintf(hex + 2 * i, "%02x", bytes[id_at + i]);
		return true;
	}
	return false;
}

static int open_debug_file(Elf *elf, const char *root)
{
	char hex[2 * MAX_BUILD_ID + 1], path[PATH_MAX];
	Elf_Scn *section = NULL;
	struct stat status;

	do {
		section = next_section(elf, section, SHT_NOTE);
	} while (section && !find_build_id(elf_getdata(section, NULL), hex));
	if (!section)
		return -1;
	snprintf(path, sizeof(path), "%s/usr/lib/debug/.build-id/%.2s/%s.debug", root, hex,
		 hex + 2);
	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return -1;
	return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

static bool is_function(const GElf_Sym *symbol)
{
	int type = GELF_ST_TYPE(symbol->st_info);

	return (type == STT_FUNC || type == STT_GNU_IFUNC) && symbol->st_shndx != SHN_UNDEF &&
	       symbol->st_value + symbol->st_size >= symbol->st_value;
}

static int read_table(Elf *elf, Elf_Scn *table, struct hp_symbols *symbols)
{
	Elf_Data *data = elf_getdata(table, NULL);
	GElf_Shdr header;
	GElf_Sym symbol;
	size_t nr_entries;

	if (!data || !gelf_getshdr(table, &header))
		return -ENOEXEC;
	nr_entries = data->d_size / gelf_fsize(elf, ELF_T_SYM, 1, EV_CURRENT);
	symbols->list = cli_must(calloc(nr_entries + 1, sizeof(*symbols->list)));
	for (size_t i = 0; i < nr_entries && gelf_getsym(data, i, &symbol); i++) {
		const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);

		if (is_function(&symbol) && name && *name)
			symbols->list[symbols->nr_symbols++] = (struct hp_symbol){
				.span = { symbol.st_value, symbol.st_value + symbol.st_size },
				.name = name,
				.is_global = GELF_ST_BIND(symbol.st_info) != STB_LOCAL,
			};
	}
	return 0;
}

/* By address. Among aliases, the name that callers know comes first: global, no leading "__". */
static int compare_symbols(const void *left, const void *right)
{
	const struct hp_symbol *a = left, *b = right;
	int underscores = (int)strspn(a->name, "_") - (int)strspn(b->name, "_");

	if (a->span.start != b->span.start)
		return a->span.start < b->span.start ? -1 : 1;
	if (a->is_global != b->is_global)
		return a->is_global ? -1 : 1;
	return underscores ? underscores : strcmp(a->name, b->name);
}

static void drop_overlaps(struct hp_symbols *symbols)
{
	struct hp_symbol *list = symbols->list;
	size_t nr_kept = 0;

	qsort(list, symbols->nr_symbols, sizeof(*list), compare_symbols);
	for (size_t i = 0; i < symbols->nr_symbols; i++) {
		struct hp_span *last = nr_kept ? &list[nr_kept - 1].span : NULL;

		if (last && (list[i].span.start == last->start || list[i].span.start < last->end))
			continue;
		/* Assembly often gives no size. As in perf, it then reaches to the next symbol. */
		if (last && !hp_span_len(*last))
			last->end = list[i].span.start;
		list[nr_kept++] = list[i];
	}
	symbols->nr_symbols = nr_kept;
}

/* The fullest symbol table there is, and in @owner the file that has it. */
static Elf_Scn *choose_table(struct hp_symbols *symbols, const char *root, Elf **owner)
{
	Elf_Scn *table = next_section(symbols->elf, NULL, SHT_SYMTAB);

	*owner = symbols->elf;
	if (table)
		return table;
	symbols->debug_fd = open_debug_file(symbols->elf, root);
	if (symbols->debug_fd >= 0)
		symbols->debug_elf = elf_begin(symbols->debug_fd, ELF_C_READ, NULL);
	table = next_section(symbols->debug_elf, NULL, SHT_SYMTAB);
	if (!table)
		return next_section(symbols->elf, NULL, SHT_DYNSYM);
	*owner = symbols->debug_elf;
	return table;
}

int hp_symbols_read(const struct hp_elf *file, const char *root, struct hp_symbols *symbols)
{
	Elf_Scn *table;
	Elf *owner;
	int err;

	*symbols = (struct hp_symbols){ .debug_fd = -1 };
	elf_version(EV_CURRENT);
	symbols->elf = elf_begin(file->fd, ELF_C_READ, NULL);
	if (!symbols->elf)
		return -ENOEXEC;
	table = choose_table(symbols, root, &owner);
	if (!table)
		return 0;
	err = read_table(owner, table, symbols);
	if (!err)
		drop_overlaps(symbols);
	return err;
}

void hp_symbols_free(struct hp_symbols *symbols)
{
	free(symbols->list);
	elf_end(symbols->elf);
	elf_end(symbols->debug_elf);
	if (symbols->debug_fd >= 0)
		close(symbols->debug_fd);
	*symbols = (struct hp_symbols){ .debug_fd = -1 };
}
