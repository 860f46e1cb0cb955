#include "hugepageedit/list.h"

#include "hugepageedit/names.h"
#include "hugepageedit/output.h"
#include "libhp/elf/edit.h"
#include "libhp/format/format.h"

/* To what a JSON number holds. Only a corrupt header has a size that is cut here. */
static json_int_t clamp(uint64_t value)
{
	return value > INT64_MAX ? INT64_MAX : (json_int_t)value;
}

/* The address is text, because it may exceed what a JSON number holds. */
static json_t *describe_header(const struct hp_object *object, size_t index)
{
	const Elf64_Phdr *phdr = &object->phdr[index];
	json_t *header =
		json_pack("{sI ss sI so sI sI sI ss}", "index", clamp(index), "type",
			  name_of_type(phdr->p_type), "offset", clamp(phdr->p_offset), "address",
			  json_sprintf("0x%jx", (uintmax_t)phdr->p_vaddr), "file_size",
			  clamp(phdr->p_filesz), "memory_size", clamp(phdr->p_memsz), "align",
			  clamp(phdr->p_align), "flags", name_of_flags(phdr->p_flags));
	struct hp_segment segment;

	if (!hp_segment_describe(object, index, false, &segment))
		return header;
	cli_json_set(header, "kind", json_string(hp_kind_name(segment.kind)));
	cli_json_set(header, "marked", json_boolean(segment.marked));
	cli_json_set(header, "libhugetlbfs", json_boolean(phdr->p_flags & HP_PF_HUGETLBFS));
	cli_json_set(header, "huge_pages",
		     json_integer(clamp(hp_extents_nr_pages(&segment.pages))));
	if (segment.reason) {
		cli_json_set(header, "reason", json_string(hp_reason_name(segment.reason)));
		cli_json_set(header, "why", json_string(hp_reason_text(segment.reason)));
	}
	return header;
}

static json_t *describe_file(const struct hp_elf *elf, const char *path)
{
	struct hp_object object = hp_elf_object(elf);
	json_t *headers = json_array();

	for (size_t i = 0; i < elf->nr_phdr; i++)
		json_array_append_new(headers, describe_header(&object, i));
	return cli_must(json_pack("{so ss si ss ss sb so}", "path", hp_json_name(path), "type",
				  elf->is_program ? "program" : "library", "bits",
				  elf->elf_class == ELFCLASS32 ? 32 : 64, "byte_order",
				  elf->byte_order == ELFDATA2LSB ? "little" : "big", "machine",
				  name_of_machine(elf->machine), "aligned", hp_elf_is_aligned(elf),
				  "headers", headers));
}

/* Adds to @legend what needs to be explained. */
static void print_header(const json_t *header, json_t *legend)
{
	const char *reason = cli_json_text(header, "reason");
	bool has_sign = cli_json_is(header, "libhugetlbfs");

	printf("%3lld %-12s 0x%08llx %10s %10s %10s %10s %s", cli_json_number(header, "index"),
	       cli_json_text(header, "type"), cli_json_number(header, "offset"),
	       cli_json_text(header, "address"),
	       hp_format_size(cli_json_number(header, "file_size")).text,
	       hp_format_size(cli_json_number(header, "memory_size")).text,
	       hp_format_size(cli_json_number(header, "align")).text,
	       cli_json_text(header, "flags"));
	if (cli_json_text(header, "kind"))
		printf(" %-5s %lld",
		       cli_format("%s%s", cli_json_is(header, "marked") ? "yes" : "no",
				  has_sign ? "+L" : ""),
		       cli_json_number(header, "huge_pages"));
	if (reason) {
		printf(" (%s)", reason);
		json_object_set(legend, reason, json_object_get(header, "why"));
	}
	if (has_sign)
		cli_json_set(legend, "+L", json_string("marked for libhugetlbfs"));
	putchar('\n');
}

static void print_file(const json_t *file, const char *path)
{
	static bool follows_another;
	json_t *legend = json_object(), *each;
	const char *word;
	size_t i;

	if (follows_another)
		say("%s", "");
	follows_another = true;
	say("%s: %lld-bit %s-endian %s %s, %s", path, cli_json_number(file, "bits"),
	    cli_json_text(file, "byte_order"), cli_json_text(file, "machine"),
	    cli_json_text(file, "type"),
	    cli_json_is(file, "aligned") ? "aligned" :
					   "not aligned (pages assume a 2 MiB boundary)");
	printf("%3s %-12s %10s %10s %10s %10s %10s %s %-5s %s\n", "Idx", "Type", "Offset",
	       "VirtAddr", "FileSiz", "MemSiz", "Align", "Flg", "Mark", "Huge pages");
	json_array_foreach(json_object_get(file, "headers"), i, each)
		print_header(each, legend);
	json_object_foreach(legend, word, each)
		printf("    %s: %s\n", word, json_string_value(each));
	json_decref(legend);
}

void list_file(json_t *listed, const struct hp_elf *elf, const char *path, bool as_json)
{
	json_t *file = describe_file(elf, path);

	if (as_json)
		json_array_append(listed, file);
	else
		print_file(file, path);
	json_decref(file);
}
