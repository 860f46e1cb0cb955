/* What a file is, when it is not a sound ELF program or library. */
#ifndef HP_ELF_FLAW_H
#define HP_ELF_FLAW_H

#include <stdbool.h>
#include <sys/types.h>

enum hp_flaw {
	HP_FLAW_NONE,
	/* Something else */
	HP_FLAW_DIRECTORY,
	HP_FLAW_FIFO,
	HP_FLAW_SOCKET,
	HP_FLAW_DEVICE,
	HP_FLAW_EMPTY,
	HP_FLAW_ARCHIVE,
	HP_FLAW_SCRIPT,
	HP_FLAW_LINKER_SCRIPT,
	HP_FLAW_TEXT,
	HP_FLAW_NOT_ELF,
	HP_FLAW_RELOCATABLE,
	HP_FLAW_CORE,
	HP_FLAW_OTHER_TYPE,
	HP_FLAW_NO_LOAD,
	/* Damage */
	HP_FLAW_SHORT_HEADER,
	HP_FLAW_BAD_HEADER,
	HP_FLAW_SHORT_TABLE,
	HP_FLAW_SHORT_SEGMENT,
	HP_FLAW_SHORT_TAIL,
	HP_NR_FLAWS
};

/* By the type in @mode. HP_FLAW_NONE for a regular file. */
enum hp_flaw hp_flaw_of_mode(mode_t mode);
/* By a file's first @len bytes. HP_FLAW_NONE when they could be an ELF header. */
enum hp_flaw hp_flaw_of_start(const char *start, size_t len);

/* Whether the file is a broken ELF file, rather than another kind of thing. */
bool hp_flaw_is_damage(enum hp_flaw flaw);
/* A phrase to follow "FILE: ", such as "is a FIFO, not a file". */
const char *hp_flaw_text(enum hp_flaw flaw);

#endif
