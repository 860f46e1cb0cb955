#include "hugepagectl/perf-map/symbols.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "hugepagectl/util/cli.h"
#include "libhp/headers/headers.h"

static Elf_Scn *find_section(Elf *elf, GElf_Word type)
{
	Elf_Scn *section = NULL;
	GElf_Shdr header;

	while ((section = elf_nextscn(elf, section)))
		if (gelf_getshdr(section, &header) && header.sh_type == type)
			break;
	return section;
}

static int open_debug_file(const struct hp_elf *file, const char *root)
{
	struct hp_object object = hp_elf_object(file);
	struct hp_notes notes = { 0 };
	char hex[2 * sizeof(notes.build_id.bytes) + 1] = "", path[PATH_MAX];
	struct stat status;

	hp_notes_read(file->fd, &object, &notes);
	for (size_t i = 0; i < notes.build_id.len; i++)
		sprintf(hex + 2 * i, "%02x", notes.build_id.bytes[i]);
	snprintf(path, sizeof(path), "%s/usr/lib/debug/.build-id/%.2s/%s.debug", root, hex,
		 hex + 2);
	if (!*hex || stat(path, &status) || !S_ISREG(status.st_mode))
		return -1;
	return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

static bool is_function(const GElf_Sym *symbol)
{
	int type = GELF_ST_TYPE(symbol->st_info);

	return (type == STT_FUNC || type == STT_GNU_IFUNC) && symbol->st_shndx != SHN_UNDEF &&
	       symbol->st_value + symbol->st_size >= symbol->st_value;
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
	drop_overlaps(symbols);
	return 0;
}

int hp_symbols_read(const struct hp_elf *file, const char *root, struct hp_symbols *symbols)
{
	Elf_Scn *table;

	elf_version(EV_CURRENT);
	*symbols =
		(struct hp_symbols){ .elf = elf_begin(file->fd, ELF_C_READ, NULL), .debug_fd = -1 };
	if (!symbols->elf)
		return -ENOEXEC;
	if ((table = find_section(symbols->elf, SHT_SYMTAB)))
		return read_table(symbols->elf, table, symbols);
	symbols->debug_fd = open_debug_file(file, root);
	if (symbols->debug_fd >= 0)
		symbols->debug_elf = elf_begin(symbols->debug_fd, ELF_C_READ, NULL);
	if ((table = find_section(symbols->debug_elf, SHT_SYMTAB)))
		return read_table(symbols->debug_elf, table, symbols);
	table = find_section(symbols->elf, SHT_DYNSYM);
	return table ? read_table(symbols->elf, table, symbols) : 0;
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
