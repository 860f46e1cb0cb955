#include "hugepageedit/list.h"

#include <stdio.h>

#include "hugepageedit/names.h"
#include "hugepageedit/output.h"
#include "libhp/elf/edit.h"
#include "libhp/format/format.h"

/* An address may exceed what a JSON number holds. */
static json_t *hex(uint64_t value)
{
	return json_sprintf("0x%llx", (unsigned long long)value);
}

/* Only a corrupt header has a size that is cut here. */
static json_t *number(uint64_t value)
{
	return json_integer(value > INT64_MAX ? INT64_MAX : (json_int_t)value);
}

static void set(json_t *object, const char *key, json_t *value)
{
	must(json_object_set_new(object, key, value) ? NULL : object);
}

static void describe_load(json_t *header, const Elf64_Phdr *phdr, const struct hp_segment *segment)
{
	set(header, "kind", json_string(hp_kind_name(segment->kind)));
	set(header, "marked", json_boolean(segment->marked));
	set(header, "libhugetlbfs", json_boolean(phdr->p_flags & HP_PF_HUGETLBFS));
	set(header, "huge_pages", number(hp_extents_nr_pages(&segment->pages)));
	if (segment->reason) {
		set(header, "reason", json_string(hp_reason_name(segment->reason)));
		set(header, "why", json_string(hp_reason_text(segment->reason)));
	}
}

static json_t *describe_header(const struct hp_object *object, size_t index)
{
	const Elf64_Phdr *phdr = &object->phdr[index];
	json_t *header = must(json_object());
	struct hp_segment segment;

	set(header, "index", number(index));
	set(header, "type", json_string(name_of_type(phdr->p_type).text));
	set(header, "offset", number(phdr->p_offset));
	set(header, "address", hex(phdr->p_vaddr));
	set(header, "file_size", number(phdr->p_filesz));
	set(header, "memory_size", number(phdr->p_memsz));
	set(header, "align", number(phdr->p_align));
	set(header, "flags", json_string(name_of_flags(phdr->p_flags).text));
	if (hp_segment_describe(object, index, false, &segment))
		describe_load(header, phdr, &segment);
	return header;
}

static json_t *describe_file(const struct hp_elf *elf, const char *path)
{
	struct hp_object object = hp_elf_object(elf);
	json_t *file = must(json_object()), *headers = must(json_array());

	for (size_t i = 0; i < elf->nr_phdr; i++)
		json_array_append_new(headers, describe_header(&object, i));
	set(file, "path", hp_json_name(path));
	set(file, "type", json_string(elf->is_program ? "program" : "library"));
	set(file, "bits", number(elf->elf_class == ELFCLASS32 ? 32 : 64));
	set(file, "byte_order", json_string(elf->byte_order == ELFDATA2LSB ? "little" : "big"));
	set(file, "machine", json_string(name_of_machine(elf->machine).text));
	set(file, "aligned", json_boolean(hp_elf_is_aligned(elf)));
	set(file, "headers", headers);
	return file;
}

static json_int_t integer(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static const char *string(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static bool is_true(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

static const char *marks_of(const json_t *header)
{
	if (is_true(header, "libhugetlbfs"))
		return is_true(header, "marked") ? "yes+L" : "no+L";
	return is_true(header, "marked") ? "yes" : "no";
}

static void print_header(const json_t *header)
{
	printf("%3lld %-12s 0x%08llx %10s %10s %10s %10s %s", integer(header, "index"),
	       string(header, "type"), integer(header, "offset"), string(header, "address"),
	       hp_format_size(integer(header, "file_size")).text,
	       hp_format_size(integer(header, "memory_size")).text,
	       hp_format_size(integer(header, "align")).text, string(header, "flags"));
	if (string(header, "kind"))
		printf(" %-5s %lld", marks_of(header), integer(header, "huge_pages"));
	if (string(header, "reason"))
		printf(" (%s)", string(header, "reason"));
	putchar('\n');
}

/* Each reason and the libhugetlbfs sign once, under the table. */
static void print_legend(const json_t *headers)
{
	json_t *legend = must(json_object()), *header, *text;
	const char *key;
	size_t i;

	json_array_foreach(headers, i, header) {
		if (string(header, "reason"))
			json_object_set(legend, string(header, "reason"),
					json_object_get(header, "why"));
		if (is_true(header, "libhugetlbfs"))
			json_object_set_new(legend, "+L", json_string("marked for libhugetlbfs"));
	}
	json_object_foreach(legend, key, text)
		printf("    %s: %s\n", key, json_string_value(text));
	json_decref(legend);
}

static void print_file(const json_t *file, const char *path)
{
	const json_t *headers = json_object_get(file, "headers"), *header;
	size_t i;

	say("%s: %lld-bit %s-endian %s %s, %s", path, integer(file, "bits"),
	    string(file, "byte_order"), string(file, "machine"), string(file, "type"),
	    is_true(file, "aligned") ? "aligned" : "not aligned (pages assume a 2 MiB boundary)");
	printf("%3s %-12s %10s %10s %10s %10s %10s %s %-5s %s\n", "Idx", "Type", "Offset",
	       "VirtAddr", "FileSiz", "MemSiz", "Align", "Flg", "Mark", "Huge pages");
	json_array_foreach(headers, i, header)
		print_header(header);
	print_legend(headers);
}

void list_file(json_t *listed, const struct hp_elf *elf, const char *path, bool as_json)
{
	json_t *file = describe_file(elf, path);

	if (!as_json) {
		if (json_array_size(listed))
			say("%s", "");
		print_file(file, path);
	}
	json_array_append_new(listed, file);
}

void list_print_json(json_t *listed)
{
	json_t *root = must(json_pack("{sO}", "files", listed));

	json_dumpf(root, stdout, JSON_INDENT(2));
	putchar('\n');
	json_decref(root);
}
