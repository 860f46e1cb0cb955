#include "libhp/elf/sections.h"

#include <gelf.h>

#include "libhp/base/sys.h"

static Elf *begin(int fd)
{
	elf_version(EV_CURRENT);
	return fd < 0 ? NULL : elf_begin(fd, ELF_C_READ, NULL);
}

/* It has the headers of the code sections, and none of their bytes. */
bool hp_elf_is_debug_file(const char *path)
{
	int fd = hp_sys_open(AT_FDCWD, path, O_RDONLY);
	bool has_empty_code = false, has_real_code = false;
	Elf *handle = begin(fd);
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(handle, section));)
		if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR)
			*(header.sh_type == SHT_NOBITS ? &has_empty_code : &has_real_code) = true;
	elf_end(handle);
	hp_sys_close(fd);
	return has_empty_code && !has_real_code;
}

/* A linker puts every segment before the sections that are not loaded. */
bool hp_elf_is_appended(const struct hp_elf *elf, const Elf64_Phdr *phdr, uint64_t align)
{
	bool follows_unloaded = false, needs_more = false;
	Elf *handle = begin(elf->fd);
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(handle, section));) {
		if (!gelf_getshdr(section, &header))
			continue;
		if (!(header.sh_flags & SHF_ALLOC))
			follows_unloaded |= header.sh_offset < phdr->p_offset;
		else if (header.sh_addr - phdr->p_vaddr < phdr->p_memsz)
			needs_more |= header.sh_addralign > align;
	}
	elf_end(handle);
	return follows_unloaded && !needs_more;
}
