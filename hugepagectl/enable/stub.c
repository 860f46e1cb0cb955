#include "hugepagectl/enable/stub.h"

#include <stddef.h>

#define AT(member) offsetof(struct stub, member)
#define SIZE(member) sizeof(((struct stub *)0)->member)
#define LARGEST_PAGE 0x10000

struct stub stub_make(Elf32_Half machine, Elf32_Word flags)
{
	return (struct stub){
		.header = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS32,
					 ELFDATA2LSB, EV_CURRENT },
			    .e_type = ET_DYN,
			    .e_machine = machine,
			    .e_version = EV_CURRENT,
			    .e_phoff = AT(phdr),
			    .e_flags = flags,
			    .e_ehsize = sizeof(Elf32_Ehdr),
			    .e_phentsize = sizeof(Elf32_Phdr),
			    .e_phnum = SIZE(phdr) / sizeof(Elf32_Phdr) },
		.phdr = { { PT_LOAD, 0, 0, 0, sizeof(struct stub), sizeof(struct stub), PF_R | PF_W,
			    LARGEST_PAGE },
			  { PT_DYNAMIC, AT(dynamic), AT(dynamic), AT(dynamic), SIZE(dynamic),
			    SIZE(dynamic), PF_R | PF_W, sizeof(Elf32_Word) },
			  /* Without this one, the loader would make the program's stack executable.
			   */
			  { .p_type = PT_GNU_STACK, .p_flags = PF_R | PF_W } },
		.dynamic = { { DT_HASH, { AT(hash) } },
			     { DT_SYMTAB, { AT(no_symbol) } },
			     { DT_SYMENT, { sizeof(Elf32_Sym) } },
			     { DT_STRTAB, { AT(no_name) } },
			     { DT_STRSZ, { SIZE(no_name) } } },
		.hash = { 1, 1 }, /* one bucket and one symbol, both empty */
	};
}
