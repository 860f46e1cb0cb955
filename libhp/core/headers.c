#include "libhp/core/headers.h"

#include <string.h>

#include "libhp/core/sys.h"

size_t hp_headers_read(int fd, Elf64_Phdr headers[HP_MAX_HEADERS])
{
	Elf64_Ehdr header = { 0 };
	long len;

	if (hp_sys(pread64, fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
	    header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_phentsize != sizeof(Elf64_Phdr) ||
	    header.e_phnum > HP_MAX_HEADERS)
		return 0;
	len = (long)(header.e_phnum * sizeof(Elf64_Phdr));
	return hp_sys(pread64, fd, headers, len, header.e_phoff) == len ? header.e_phnum : 0;
}
