#include "hugepageedit/names.h"

#include "hugepageedit/output.h"

struct word {
	uint32_t number;
	const char *text;
};

/* Numbers stand for the constants that older C libraries lack. */
static const struct word types[] = {
	{ PT_NULL, "NULL" },
	{ PT_LOAD, "LOAD" },
	{ PT_DYNAMIC, "DYNAMIC" },
	{ PT_INTERP, "INTERP" },
	{ PT_NOTE, "NOTE" },
	{ PT_SHLIB, "SHLIB" },
	{ PT_PHDR, "PHDR" },
	{ PT_TLS, "TLS" },
	{ PT_GNU_EH_FRAME, "GNU_EH_FRAME" },
	{ PT_GNU_STACK, "GNU_STACK" },
	{ PT_GNU_RELRO, "GNU_RELRO" },
	{ 0x6474e553, "GNU_PROPERTY" },
	{ 0x6474e554, "GNU_SFRAME" },
	{ 0 },
};

static const struct word machines[] = {
	{ EM_386, "i386" },	   { EM_X86_64, "x86-64" }, { EM_ARM, "arm" },
	{ EM_AARCH64, "aarch64" }, { EM_PPC, "ppc" },	    { EM_PPC64, "ppc64" },
	{ EM_S390, "s390" },	   { EM_MIPS, "mips" },	    { EM_SPARCV9, "sparc64" },
	{ EM_RISCV, "riscv" },	   { 258, "loongarch" },    { 0 },
};

static const char *look_up(const struct word *word, uint32_t number)
{
	while (word->text && word->number != number)
		word++;
	return word->text ?: cli_format("0x%x", number);
}

const char *name_of_type(uint32_t p_type)
{
	return look_up(types, p_type);
}

const char *name_of_machine(uint16_t e_machine)
{
	return look_up(machines, e_machine);
}

const char *name_of_flags(uint32_t p_flags)
{
	return cli_format("%c%c%c", p_flags & PF_R ? 'R' : ' ', p_flags & PF_W ? 'W' : ' ',
			  p_flags & PF_X ? 'E' : ' ');
}

const char *name_of_headers(const struct hp_elf *elf, bool (*chosen)(const struct hp_elf *, size_t))
{
	char *text = cli_keep(calloc(elf->nr_phdr + 1, sizeof(",1048576"))), *end = text;

	for (size_t last = 0; last < elf->nr_phdr; last++) {
		size_t first = last;

		if (!chosen(elf, first))
			continue;
		while (last + 1 < elf->nr_phdr && chosen(elf, last + 1))
			last++;
		end += sprintf(end, "%s%zu", *text ? "," : "", first);
		if (last > first)
			end += sprintf(end, "-%zu", last);
	}
	return text;
}
