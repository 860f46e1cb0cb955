/*
 * Makes a program's own operation on a remapped range behave as it would on the file mapping. Each
 * function takes the lock itself, uses little stack, and is safe in a signal handler. Call them
 * only when hp_ranges_touch() says so. Spans are whole base pages.
 */
#ifndef HP_RESTORE_H
#define HP_RESTORE_H

#include "libhp/core/span.h"

/* Before an operation that pool pages can take only whole: makes the two ends of @span small. */
void hp_restore_ends(struct hp_span span);
/* Before one that they cannot take at all: makes every pool page in @span small. */
void hp_restore_all(struct hp_span span);
/* Before mprotect(): the same, for the pages whose protection is not @prot already. */
void hp_restore_for_protect(struct hp_span span, int prot);
/* After it. */
void hp_restore_note_protection(struct hp_span span, int prot);
/* Before mremap(): also turns read-only anonymous stand-ins back into the file. */
void hp_restore_for_move(struct hp_span span);
/* When @span is unmapped or replaced. */
void hp_restore_forget(struct hp_span span);

/* Before MADV_DONTNEED, which turns anonymous memory into zeros: maps the file over @span again. */
void hp_restore_for_discard(struct hp_span span);
/* The first piece of @span that stands in for a file; empty when there is none. */
struct hp_span hp_restore_first_stand_in(struct hp_span span);

/*
 * For a program that found one of our images in /proc/self/maps and maps a piece of @fd: opens the
 * library instead, and turns *@offset into an offset in it. Returns -1 for any other file.
 */
int hp_restore_open_original(int fd, uint64_t *offset);

#endif
