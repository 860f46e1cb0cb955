/* Puts one segment on huge pages, through the first backend that can. */
#ifndef HP_REMAP_REMAP_H
#define HP_REMAP_REMAP_H

#include "libhp/plan/offset.h"
#include "libhp/plan/outcome.h"

/* When a segment is remapped, which decides what the program may have done to it already. */
enum hp_occasion {
	HP_AT_START,   /* it belongs to the program or a start-up library, and never leaves */
	HP_AT_LOAD,    /* the loader has just relocated it */
	HP_AT_MMAP,    /* the program has just mapped it by itself, and will unmap it by itself */
	HP_AT_ANY_TIME /* the program has run since, or another thread is still relocating it */
};

struct hp_request {
	const struct hp_settings *settings;
	const struct hp_object *object;
	const struct hp_segment *segment;
	enum hp_occasion occasion;
	enum hp_offset offset; /* of the object; it does not matter when that is aligned */
	bool has_text_relocations;
	int fd; /* the program's descriptor, with HP_AT_MMAP */
};

/*
 * Selects, then remaps. Whatever fails, the segment keeps its bytes and permissions. Needs the
 * remap lock.
 */
struct hp_remap_outcome hp_remap_segment(const struct hp_request *request);

#endif
