/* An empty 32-bit library. A loader that cannot load an entry of ld.so.preload prints an error. */
#ifndef HUGEPAGECTL_ENABLE_STUB_H
#define HUGEPAGECTL_ENABLE_STUB_H

#include <elf.h>

struct stub {
	Elf32_Ehdr header;
	Elf32_Phdr phdr[3];
	Elf32_Dyn dynamic[6];
	Elf32_Word hash[4];
	Elf32_Sym no_symbol;
	char no_name[4];
};

struct stub stub_make(Elf32_Half machine, Elf32_Word flags);

#endif
