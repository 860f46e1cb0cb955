/*
 * What a file is, when it is not an ELF file: a phrase to follow "FILE: ", such as "is a FIFO, not
 * an ELF file".
 */
#ifndef HP_ELF_FLAW_H
#define HP_ELF_FLAW_H

#include <sys/types.h>

#define HP_FLAW_DIRECTORY "is a directory"
#define HP_FLAW_SHORT_TAIL "is truncated or corrupt: its section headers lie past its end"

/* By the type in @mode. NULL for a regular file. */
const char *hp_flaw_of_mode(mode_t mode);
/* By a file's first @len bytes. NULL when they start as an ELF file does. */
const char *hp_flaw_of_start(const char *start, size_t len);

#endif
