#include "libhp/elf/flaw.h"

#include <ar.h>
#include <elf.h>
#include <string.h>
#include <sys/stat.h>

static const char *const texts[HP_NR_FLAWS] = {
	[HP_FLAW_NONE] = "is a sound ELF file",
	[HP_FLAW_DIRECTORY] = "is a directory",
	[HP_FLAW_FIFO] = "is a FIFO, not an ELF file",
	[HP_FLAW_SOCKET] = "is a socket, not an ELF file",
	[HP_FLAW_DEVICE] = "is a device, not an ELF file",
	[HP_FLAW_EMPTY] = "is empty, not an ELF file",
	[HP_FLAW_ARCHIVE] = "is an archive; name the program or library that is linked from it",
	[HP_FLAW_SCRIPT] = "is a script, not an ELF file; name the program that it runs",
	[HP_FLAW_LINKER_SCRIPT] =
		"is a linker script, not an ELF file; name the library that it refers to",
	[HP_FLAW_TEXT] = "is text, not an ELF file",
	[HP_FLAW_NOT_ELF] = "is not an ELF file",
	[HP_FLAW_RELOCATABLE] =
		"is a relocatable object; name the program or library that is linked from it",
	[HP_FLAW_CORE] = "is a core dump, not a program or library",
	[HP_FLAW_OTHER_TYPE] = "is an ELF file, but neither a program nor a library",
	[HP_FLAW_NO_LOAD] = "is an ELF file without LOAD segments",
	[HP_FLAW_SHORT_HEADER] = "is truncated: it ends inside the ELF header",
	[HP_FLAW_BAD_HEADER] = "is corrupt: its ELF header is invalid",
	[HP_FLAW_SHORT_TABLE] = "is truncated or corrupt: its program headers lie past its end",
	[HP_FLAW_SHORT_SEGMENT] = "is truncated or corrupt: a LOAD segment lies past its end",
	[HP_FLAW_SHORT_TAIL] = "is truncated or corrupt: its section headers lie past its end",
};

enum hp_flaw hp_flaw_of_mode(mode_t mode)
{
	if (S_ISREG(mode))
		return HP_FLAW_NONE;
	if (S_ISDIR(mode))
		return HP_FLAW_DIRECTORY;
	if (S_ISFIFO(mode))
		return HP_FLAW_FIFO;
	return S_ISSOCK(mode) ? HP_FLAW_SOCKET : HP_FLAW_DEVICE;
}

static bool starts_with(const char *start, size_t len, const char *magic)
{
	return len >= strlen(magic) && !memcmp(start, magic, strlen(magic));
}

static bool is_text(const char *start, size_t len)
{
	for (size_t i = 0; i < len; i++) {
		if ((unsigned char)start[i] < ' ' && (start[i] < '\t' || start[i] > '\r'))
			return false;
	}
	return true;
}

static bool is_linker_script(const char *start, size_t len)
{
	static const char *const words[] = { "GNU ld script", "OUTPUT_FORMAT", "GROUP(",
					     "GROUP (",	      "INPUT(",	       "INPUT (" };

	for (size_t i = 0; i < sizeof(words) / sizeof(words[0]); i++) {
		if (memmem(start, len, words[i], strlen(words[i])))
			return true;
	}
	return false;
}

enum hp_flaw hp_flaw_of_start(const char *start, size_t len)
{
	if (!len)
		return HP_FLAW_EMPTY;
	if (starts_with(start, len, ELFMAG)) {
		bool is_narrow = len > EI_CLASS && start[EI_CLASS] == ELFCLASS32;
		size_t header_size = is_narrow ? sizeof(Elf32_Ehdr) : sizeof(Elf64_Ehdr);

		return len < header_size ? HP_FLAW_SHORT_HEADER : HP_FLAW_NONE;
	}
	if (starts_with(start, len, ARMAG) || starts_with(start, len, "!<thin>\n"))
		return HP_FLAW_ARCHIVE;
	if (starts_with(start, len, "#!"))
		return HP_FLAW_SCRIPT;
	if (!is_text(start, len))
		return HP_FLAW_NOT_ELF;
	return is_linker_script(start, len) ? HP_FLAW_LINKER_SCRIPT : HP_FLAW_TEXT;
}

bool hp_flaw_is_damage(enum hp_flaw flaw)
{
	return flaw >= HP_FLAW_SHORT_HEADER;
}

const char *hp_flaw_text(enum hp_flaw flaw)
{
	return texts[flaw];
}
