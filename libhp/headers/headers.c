#include "libhp/headers/headers.h"

#include <string.h>

#include "libhp/base/sys.h"

#define SECTIONS_PER_READ 16
#define NAME_SIZE 16

bool hp_read_exactly(int fd, void *buffer, size_t len, uint64_t offset)
{
	return hp_sys(pread64, fd, buffer, len, offset) == (long)len;
}

bool hp_header_read(int fd, Elf64_Ehdr *header)
{
	*header = (Elf64_Ehdr){ 0 };
	return hp_read_exactly(fd, header, sizeof(*header), 0) &&
	       memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
	       header->e_ident[EI_CLASS] == ELFCLASS64;
}

size_t hp_headers_read(int fd, Elf64_Phdr headers[HP_MAX_HEADERS])
{
	Elf64_Ehdr header;

	if (!hp_header_read(fd, &header) || header.e_phentsize != sizeof(Elf64_Phdr) ||
	    header.e_phnum > HP_MAX_HEADERS ||
	    !hp_read_exactly(fd, headers, header.e_phnum * sizeof(Elf64_Phdr), header.e_phoff))
		return 0;
	return header.e_phnum;
}

bool hp_notes_read(int fd, const struct hp_object *object, struct hp_notes *notes)
{
	for (size_t i = 0; i < object->nr_phdr; i++) {
		const Elf64_Phdr *phdr = &object->phdr[i];
		unsigned char bytes[512];
		long len = phdr->p_filesz < sizeof(bytes) ? phdr->p_filesz : sizeof(bytes);

		if (phdr->p_type != PT_NOTE)
			continue;
		len = hp_sys(pread64, fd, bytes, len, phdr->p_offset);
		if (len < 0)
			return false;
		hp_notes_parse(notes, bytes, len, phdr->p_align);
	}
	return true;
}

static bool is_payload(int fd, uint64_t name_offset)
{
	static const char names[][NAME_SIZE] = { ".nv_fatbin", "__nv_relfatbin", ".hip_fatbin" };
	char name[NAME_SIZE + 1] = "";

	hp_sys(pread64, fd, name, NAME_SIZE, name_offset);
	for (size_t i = 0; i < HP_ARRAY_SIZE(names); i++)
		if (strcmp(name, names[i]) == 0)
			return true;
	return false;
}

static void widen(struct hp_span *hull, struct hp_span span)
{
	if (!hp_span_len(*hull) || span.start < hull->start)
		hull->start = span.start;
	if (span.end > hull->end)
		hull->end = span.end;
}

static void add_section(int fd, const Elf64_Shdr *section, uint64_t names_offset,
			struct hp_span span, const struct hp_segment *segment,
			struct hp_contents *contents)
{
	/* An edge reaches less than a huge page beyond the segment. */
	struct hp_span widened = { span.start < HP_HUGE_SIZE ? 0 : span.start - HP_HUGE_SIZE,
				   span.end + HP_HUGE_SIZE };

	if (!(section->sh_flags & SHF_ALLOC) || section->sh_type != SHT_PROGBITS ||
	    !hp_span_len(span) || !hp_span_overlaps(widened, segment->bytes))
		return;
	if (is_payload(fd, names_offset + section->sh_name)) {
		contents->nr_payloads += contents->nr_payloads < HP_MAX_PAYLOADS;
		widen(&contents->payloads[contents->nr_payloads - 1], span);
	} else if (section->sh_flags & SHF_EXECINSTR && hp_span_overlaps(span, segment->bytes)) {
		widen(&contents->code, span);
	}
}

/* Where the section names are, and how many sections to read; 0 without any. */
static size_t find_sections(int fd, const Elf64_Ehdr *header, uint64_t *names_offset)
{
	Elf64_Shdr first = { 0 }, names = { 0 };
	uint64_t count = header->e_shnum, index = header->e_shstrndx;

	if (!header->e_shoff || header->e_shentsize != sizeof(Elf64_Shdr))
		return 0;
	/* Numbers too large for the ELF header are in the first section header. */
	if ((!count || index == SHN_XINDEX) &&
	    hp_read_exactly(fd, &first, sizeof(first), header->e_shoff)) {
		count = count ? count : first.sh_size;
		index = index == SHN_XINDEX ? first.sh_link : index;
	}
	if (!hp_read_exactly(fd, &names, sizeof(names), header->e_shoff + index * sizeof(names)))
		return 0;
	*names_offset = names.sh_offset;
	return count < HP_MAX_SECTIONS ? count : HP_MAX_SECTIONS;
}

void hp_contents_read(int fd, const struct hp_object *object, const struct hp_segment *segment,
		      struct hp_contents *contents)
{
	Elf64_Shdr sections[SECTIONS_PER_READ] = { 0 };
	uint64_t names_offset = 0;
	Elf64_Ehdr header;
	size_t count = hp_header_read(fd, &header) ? find_sections(fd, &header, &names_offset) : 0;

	*contents = (struct hp_contents){ 0 };
	for (size_t i = 0; i < count; i++) {
		const Elf64_Shdr *section = &sections[i % SECTIONS_PER_READ];
		size_t nr_wanted = count - i < SECTIONS_PER_READ ? count - i : SECTIONS_PER_READ;
		struct hp_span span;

		if (section == sections &&
		    !hp_read_exactly(fd, sections, nr_wanted * sizeof(*section),
				     header.e_shoff + i * sizeof(*section)))
			return;
		span.start = object->bias + section->sh_addr;
		span.end = span.start + section->sh_size;
		add_section(fd, section, names_offset, span, segment, contents);
	}
}
