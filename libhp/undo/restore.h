/*
 * Prepares remapped pages for a call of the program, so that the call acts as it would on the file.
 * Nothing is imitated: the file is put back, and the kernel gets the call.
 *
 * Code and constants go back with their whole segment, and leave the table. Data cannot: other
 * threads may be writing to it. But an anonymous copy acts like the file for most calls. So of
 * data, only the pages go back that the program itself is about to throw away or move.
 *
 * These take the lock themselves, and are safe in a signal handler. Spans are whole base pages.
 */
#ifndef HP_UNDO_RESTORE_H
#define HP_UNDO_RESTORE_H

#include "libhp/base/file.h"
#include "libhp/base/span.h"

/* What the call does to its pages. */
enum hp_intent {
	HP_TO_CHANGE,  /* their protection or flags */
	HP_TO_DISCARD, /* their content */
	HP_TO_MOVE,
	HP_TO_REMOVE /* them, by unmapping or replacing them */
};

/*
 * Returns the first run of pages in @span that had to go back for a discard, and could not. The
 * kernel would fill those with zeros. Sets *@on_pool, unless that is NULL, to where they are.
 */
struct hp_span hp_restore(struct hp_span span, enum hp_intent intent, bool *on_pool);

/* Whether mprotect() with @prot would leave every range in @span as it is. Takes no lock. */
bool hp_restore_has_protection(struct hp_span span, int prot);

struct hp_file_place {
	struct hp_file file;
	uint64_t offset;
};

/*
 * For a program that found one of our images in /proc/self/maps and maps a piece of @fd: opens the
 * library instead, and finds the same piece in it. Fails for any other file.
 */
struct hp_file_place hp_restore_open_original(int fd, uint64_t offset);

#endif
