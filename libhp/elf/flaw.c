#include "libhp/elf/flaw.h"

#include <ar.h>
#include <elf.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>

const char *hp_flaw_of_mode(mode_t mode)
{
	if (S_ISREG(mode))
		return NULL;
	if (S_ISDIR(mode))
		return HP_FLAW_DIRECTORY;
	if (S_ISFIFO(mode))
		return "is a FIFO, not an ELF file";
	return S_ISSOCK(mode) ? "is a socket, not an ELF file" : "is a device, not an ELF file";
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

const char *hp_flaw_of_start(const char *start, size_t len)
{
	if (!len)
		return "is empty, not an ELF file";
	if (starts_with(start, len, ELFMAG))
		return NULL;
	if (starts_with(start, len, ARMAG) || starts_with(start, len, "!<thin>\n"))
		return "is an archive; name the program or library that is linked from it";
	if (starts_with(start, len, "#!"))
		return "is a script, not an ELF file; name the program that it runs";
	if (!is_text(start, len))
		return "is not an ELF file";
	return is_linker_script(start, len) ?
		       "is a linker script, not an ELF file; name the library that it refers to" :
		       "is text, not an ELF file";
}
