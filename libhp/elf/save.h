/*
 * Writing edited headers. The file ends up wholly edited or unchanged, and keeps its owner, mode,
 * capabilities, ACL and extended attributes. Nothing is written when nothing has changed.
 *
 * Each function returns 0 or a negative errno, among them:
 *   -ENOEXEC  the file is cut short (elf->lacks_tail)
 *   -ENOTSUP  this user could not keep the owner, a set-id bit or an attribute
 *   -ESTALE   @path no longer has the headers that were read
 */
#ifndef HP_ELF_SAVE_H
#define HP_ELF_SAVE_H

#include <limits.h>

#include "libhp/elf/file.h"

/* Whether a FIPS checksum lies beside @path, and the edit is more than an undo. Sets @found. */
bool hp_elf_breaks_checksum(const struct hp_elf *elf, const char *path, char found[PATH_MAX]);

/* Whether the file has other names, as conda's have in its package cache. Those must not change. */
bool hp_elf_is_linked(const struct hp_elf *elf);

/* Replaces such a file, and edits any other in place: -ETXTBSY for a running program. */
int hp_elf_save(struct hp_elf *elf, const char *path);

/* Renames an edited copy over @path, or over the file that the symlink @path leads to. */
int hp_elf_replace(struct hp_elf *elf, const char *path);

/* Atomically makes @path a hard link to @edited. Symlinks are followed in both. */
int hp_elf_relink(const char *edited, const char *path);

#endif
