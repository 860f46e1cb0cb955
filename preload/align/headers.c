#include <string.h>

#include "libhp/core/sys.h"
#include "preload/align/align.h"

int hp_headers_read(const char *path, Elf64_Phdr headers[HP_MAX_HEADERS], size_t *nr_headers)
{
	/* A bare name is only the start of a search. */
	int fd = *strchrnul(path, '/') ? hp_sys_open(AT_FDCWD, path, O_RDONLY) : -1;
	Elf64_Ehdr header = { 0 };

	if (fd >= 0 && hp_sys(pread64, fd, &header, sizeof(header), 0) == sizeof(header) &&
	    memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
	    header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_type == ET_DYN &&
	    header.e_phnum <= HP_MAX_HEADERS) {
		long len = (long)(header.e_phnum * sizeof(Elf64_Phdr));

		*nr_headers = header.e_phnum;
		if (hp_sys(pread64, fd, headers, len, header.e_phoff) == len)
			return fd;
	}
	hp_sys_close(fd);
	return -1;
}
