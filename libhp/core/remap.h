/* Puts one planned segment on huge pages, through the first backend that can. */
#ifndef HP_REMAP_H
#define HP_REMAP_H

#include "libhp/core/plan.h"

struct hp_result {
	enum hp_backend backend;
	bool shared; /* on the pool, through an image that other processes map too */
	size_t huge_bytes;
	hp_reasons reasons;
};

struct hp_request {
	const struct hp_settings *settings;
	const struct hp_object *object;
	const struct hp_segment *segment;
	/*
	 * No other thread can write to the object, because none of its code has run. Without this,
	 * segments that may be written to move only in a single-threaded process.
	 */
	bool is_fresh;
	bool has_text_relocations;
	int fd; /* the descriptor of a program that mapped the segment by itself, or -1 */
};

/*
 * Selects, then remaps. Whatever fails, the segment keeps its bytes and permissions. Needs the
 * lock.
 */
struct hp_result hp_remap_segment(const struct hp_request *request);

#endif
