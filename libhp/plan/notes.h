/* What the runtime needs from an ELF file's notes. Pure. */
#ifndef HP_PLAN_NOTES_H
#define HP_PLAN_NOTES_H

#include <stdbool.h>
#include <stddef.h>

struct hp_build_id {
	size_t len;		 /* 0 for a file without one */
	unsigned char bytes[32]; /* of a longer one, the first */
};

struct hp_notes {
	struct hp_build_id build_id;
	bool wants_bti; /* arm64 */
};

/* Adds what one PT_NOTE holds. @align is its p_align. */
void hp_notes_parse(struct hp_notes *notes, const unsigned char *bytes, size_t len, size_t align);

#endif
