/* What the runtime needs from an ELF file's notes. Pure. */
#ifndef HP_PLAN_NOTES_H
#define HP_PLAN_NOTES_H

#include <stdbool.h>

#include "libhp/base/hash.h"

struct hp_notes {
	bool has_build_id;
	struct hp_hash build_id;
	bool wants_bti; /* arm64 */
};

/* Adds what one PT_NOTE holds. @align is its p_align. */
void hp_notes_parse(struct hp_notes *notes, const unsigned char *bytes, size_t len, size_t align);

#endif
