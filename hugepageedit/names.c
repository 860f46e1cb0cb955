#include "hugepageedit/names.h"

#include <stdio.h>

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

static struct name look_up(const struct word *word, uint32_t number)
{
	struct name name;

	while (word->text && word->number != number)
		word++;
	if (word->text)
		snprintf(name.text, sizeof(name.text), "%s", word->text);
	else
		snprintf(name.text, sizeof(name.text), "0x%x", number);
	return name;
}

struct name name_of_type(uint32_t p_type)
{
	return look_up(types, p_type);
}

struct name name_of_machine(uint16_t e_machine)
{
	return look_up(machines, e_machine);
}

struct name name_of_flags(uint32_t p_flags)
{
	return (struct name){ { p_flags & PF_R ? 'R' : ' ', p_flags & PF_W ? 'W' : ' ',
				p_flags & PF_X ? 'E' : ' ' } };
}

char *name_of_headers(const struct hp_elf *elf, bool (*chosen)(const struct hp_elf *, size_t))
{
	const char *separator = "";
	char *text = NULL;
	size_t len;
	FILE *out = must(open_memstream(&text, &len));

	for (size_t last = 0; last < elf->nr_phdr; last++) {
		size_t first = last;

		if (!chosen(elf, first))
			continue;
		while (last + 1 < elf->nr_phdr && chosen(elf, last + 1))
			last++;
		fprintf(out, "%s%zu", separator, first);
		if (last > first)
			fprintf(out, "-%zu", last);
		separator = ",";
	}
	fclose(out);
	return must(text);
}
