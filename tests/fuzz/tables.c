/*
 * The symbol and unwind tables that go in front of an image, from any file. Each section of the
 * result must either have no bytes, or the same bytes as in the file.
 */
#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "libhp/headers/tables.h"

/* The file is the input and then zeros, so that a small input can have tables of several pages. */
#define FILE_SIZE (HP_HUGE_SIZE + HP_HUGE_SIZE / 2)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct hp_span code = { HP_HUGE_SIZE, 3 * HP_HUGE_SIZE };

static Elf64_Shdr section_of(const char *elf, size_t index)
{
	Elf64_Shdr section;

	memcpy(&section, elf + ((const Elf64_Ehdr *)elf)->e_shoff + index * sizeof(section),
	       sizeof(section));
	return section;
}

static bool has_bytes(const Elf64_Shdr *section)
{
	return section->sh_type != SHT_NULL && section->sh_type != SHT_NOBITS;
}

static void check_sections(const char *file, const char *image, size_t len)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)image;
	size_t end_of_headers = header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr);
	bool has_symbols = false;

	assert(header->e_shnum == ((const Elf64_Ehdr *)file)->e_shnum);
	for (size_t i = 0; i < header->e_shnum; i++) {
		Elf64_Shdr ours = section_of(image, i), theirs = section_of(file, i);

		if (!has_bytes(&ours))
			continue;
		assert(ours.sh_size == theirs.sh_size && ours.sh_addr == theirs.sh_addr);
		assert(ours.sh_offset >= end_of_headers && ours.sh_offset + ours.sh_size <= len);
		assert(!memcmp(image + ours.sh_offset, file + theirs.sh_offset, ours.sh_size));
		has_symbols |= ours.sh_type == SHT_SYMTAB || ours.sh_type == SHT_DYNSYM;
	}
	assert(has_symbols);
}

static void check_program_header(const char *image, size_t len)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)image;
	const Elf64_Phdr *load = (const Elf64_Phdr *)(image + header->e_phoff);

	assert(header->e_phnum == 1 && header->e_phentsize == sizeof(*load));
	assert(load->p_offset == len && load->p_vaddr == code.start &&
	       load->p_filesz == hp_span_len(code));
}

static void check_image(int fd, const struct hp_tables *tables)
{
	char *file = mmap(NULL, FILE_SIZE, PROT_READ, MAP_PRIVATE, fd, 0);
	char *image = mmap(NULL, tables->len + HP_HUGE_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS,
			   -1, 0);

	assert(file != MAP_FAILED && image != MAP_FAILED && tables->len % HP_HUGE_SIZE == 0);
	/* Only the page that is being filled can be written to. */
	for (size_t at = 0; at < tables->len; at += HP_HUGE_SIZE) {
		mprotect(image + at, HP_HUGE_SIZE, PROT_READ | PROT_WRITE);
		assert(!hp_tables_read(tables, fd, code, at, image + at));
		mprotect(image + at, HP_HUGE_SIZE, PROT_READ);
	}
	check_program_header(image, tables->len);
	check_sections(file, image, tables->len);
	munmap(image, tables->len + HP_HUGE_SIZE);
	munmap(file, FILE_SIZE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct hp_extents pages = { .count = 1, .spans = { code } };
	int fd = memfd_create("fuzz", 0);
	struct hp_tables tables;

	if (write(fd, data, size) != (ssize_t)size || ftruncate(fd, FILE_SIZE))
		abort();
	hp_tables_find(fd, FILE_SIZE, &pages, &tables);
	if (tables.len)
		check_image(fd, &tables);
	close(fd);
	return 0;
}
