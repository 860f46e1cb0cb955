#include "hugepageedit/list.h"

#include <stdio.h>
#include <stdlib.h>

#include "hugepageedit/names.h"
#include "hugepageedit/output.h"
#include "libhp/elf/edit.h"
#include "libhp/format/format.h"

struct listed_header {
	size_t index;
	struct name type, flags;
	char address[sizeof("0x") + 16]; /* text, because it may exceed what a JSON number holds */
	long long offset, file_size, memory_size, align;
	bool is_load; /* else the rest is zeros */
	enum hp_kind kind;
	bool is_marked, is_marked_for_libhugetlbfs;
	long long nr_huge_pages;
	enum hp_reason reason; /* why it has none */
};

struct listed_file {
	const char *path, *type, *byte_order;
	int bits;
	struct name machine;
	bool is_aligned;
	struct listed_header *headers;
	size_t nr_headers;
};

/* To what a JSON number holds. Only a corrupt header has a size that is cut here. */
static long long clamp(uint64_t value)
{
	return value > INT64_MAX ? INT64_MAX : (long long)value;
}

static struct listed_header read_header(const struct hp_object *object, size_t index)
{
	const Elf64_Phdr *phdr = &object->phdr[index];
	struct listed_header header = {
		.index = index,
		.type = name_of_type(phdr->p_type),
		.flags = name_of_flags(phdr->p_flags),
		.offset = clamp(phdr->p_offset),
		.file_size = clamp(phdr->p_filesz),
		.memory_size = clamp(phdr->p_memsz),
		.align = clamp(phdr->p_align),
	};
	struct hp_segment segment;

	snprintf(header.address, sizeof(header.address), "0x%llx",
		 (unsigned long long)phdr->p_vaddr);
	header.is_load = hp_segment_describe(object, index, false, &segment);
	if (header.is_load) {
		header.kind = segment.kind;
		header.is_marked = segment.marked;
		header.is_marked_for_libhugetlbfs = phdr->p_flags & HP_PF_HUGETLBFS;
		header.nr_huge_pages = clamp(hp_extents_nr_pages(&segment.pages));
		header.reason = segment.reason;
	}
	return header;
}

/* The caller frees the headers. */
static struct listed_file read_file(const struct hp_elf *elf, const char *path)
{
	struct hp_object object = hp_elf_object(elf);
	struct listed_file file = {
		.path = path,
		.type = elf->is_program ? "program" : "library",
		.byte_order = elf->byte_order == ELFDATA2LSB ? "little" : "big",
		.bits = elf->elf_class == ELFCLASS32 ? 32 : 64,
		.machine = name_of_machine(elf->machine),
		.is_aligned = hp_elf_is_aligned(elf),
		.headers = must(calloc(elf->nr_phdr + 1, sizeof(struct listed_header))),
		.nr_headers = elf->nr_phdr,
	};

	for (size_t i = 0; i < file.nr_headers; i++)
		file.headers[i] = read_header(&object, i);
	return file;
}

static void set(json_t *object, const char *key, json_t *value)
{
	must(json_object_set_new(object, key, value) ? NULL : object);
}

static void describe_load(json_t *object, const struct listed_header *header)
{
	set(object, "kind", json_string(hp_kind_name(header->kind)));
	set(object, "marked", json_boolean(header->is_marked));
	set(object, "libhugetlbfs", json_boolean(header->is_marked_for_libhugetlbfs));
	set(object, "huge_pages", json_integer(header->nr_huge_pages));
	if (header->reason) {
		set(object, "reason", json_string(hp_reason_name(header->reason)));
		set(object, "why", json_string(hp_reason_text(header->reason)));
	}
}

static json_t *describe_header(const struct listed_header *header)
{
	json_t *object = must(json_object());

	set(object, "index", json_integer((json_int_t)header->index));
	set(object, "type", json_string(header->type.text));
	set(object, "offset", json_integer(header->offset));
	set(object, "address", json_string(header->address));
	set(object, "file_size", json_integer(header->file_size));
	set(object, "memory_size", json_integer(header->memory_size));
	set(object, "align", json_integer(header->align));
	set(object, "flags", json_string(header->flags.text));
	if (header->is_load)
		describe_load(object, header);
	return object;
}

static json_t *describe_file(const struct listed_file *file)
{
	json_t *object = must(json_object()), *headers = must(json_array());

	for (size_t i = 0; i < file->nr_headers; i++)
		json_array_append_new(headers, describe_header(&file->headers[i]));
	set(object, "path", hp_json_name(file->path));
	set(object, "type", json_string(file->type));
	set(object, "bits", json_integer(file->bits));
	set(object, "byte_order", json_string(file->byte_order));
	set(object, "machine", json_string(file->machine.text));
	set(object, "aligned", json_boolean(file->is_aligned));
	set(object, "headers", headers);
	return object;
}

static const char *marks_of(const struct listed_header *header)
{
	if (header->is_marked_for_libhugetlbfs)
		return header->is_marked ? "yes+L" : "no+L";
	return header->is_marked ? "yes" : "no";
}

static void print_header(const struct listed_header *header)
{
	printf("%3zu %-12s 0x%08llx %10s %10s %10s %10s %s", header->index, header->type.text,
	       header->offset, header->address, hp_format_size(header->file_size).text,
	       hp_format_size(header->memory_size).text, hp_format_size(header->align).text,
	       header->flags.text);
	if (header->is_load)
		printf(" %-5s %lld", marks_of(header), header->nr_huge_pages);
	if (header->reason)
		printf(" (%s)", hp_reason_name(header->reason));
	putchar('\n');
}

/* Each reason and the libhugetlbfs sign once, in the order in which the table has them. */
static void print_legend(const struct listed_file *file)
{
	hp_reasons explained = HP_REASON_BIT(HP_OK);
	bool is_sign_explained = false;

	for (size_t i = 0; i < file->nr_headers; i++) {
		const struct listed_header *header = &file->headers[i];

		if (!(explained & HP_REASON_BIT(header->reason)))
			printf("    %s: %s\n", hp_reason_name(header->reason),
			       hp_reason_text(header->reason));
		if (header->is_marked_for_libhugetlbfs && !is_sign_explained)
			puts("    +L: marked for libhugetlbfs");
		explained |= HP_REASON_BIT(header->reason);
		is_sign_explained |= header->is_marked_for_libhugetlbfs;
	}
}

static void print_file(const struct listed_file *file)
{
	static bool follows_another;

	if (follows_another)
		say("%s", "");
	follows_another = true;
	say("%s: %d-bit %s-endian %s %s, %s", file->path, file->bits, file->byte_order,
	    file->machine.text, file->type,
	    file->is_aligned ? "aligned" : "not aligned (pages assume a 2 MiB boundary)");
	printf("%3s %-12s %10s %10s %10s %10s %10s %s %-5s %s\n", "Idx", "Type", "Offset",
	       "VirtAddr", "FileSiz", "MemSiz", "Align", "Flg", "Mark", "Huge pages");
	for (size_t i = 0; i < file->nr_headers; i++)
		print_header(&file->headers[i]);
	print_legend(file);
}

void list_file(json_t *listed, const struct hp_elf *elf, const char *path, bool as_json)
{
	struct listed_file file = read_file(elf, path);

	if (as_json)
		json_array_append_new(listed, describe_file(&file));
	else
		print_file(&file);
	free(file.headers);
}

void list_print_json(json_t *listed)
{
	json_t *root = must(json_pack("{sO}", "files", listed));

	json_dumpf(root, stdout, JSON_INDENT(2));
	putchar('\n');
	json_decref(root);
}
