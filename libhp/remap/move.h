/*
 * A move is the remap of one segment. This is the bookkeeping that all backends have in common. The
 * swap is the one system call that replaces the old mapping with the huge pages.
 */
#ifndef HP_REMAP_MOVE_H
#define HP_REMAP_MOVE_H

#include "libhp/headers/tables.h"
#include "libhp/plan/offset.h"
#include "libhp/plan/outcome.h"
#include "libhp/profile/profile.h"
#include "libhp/remap/source.h"

struct hp_move {
	const struct hp_settings *settings;
	/* Its pages are those that no backend has dealt with yet. */
	struct hp_segment segment;
	enum hp_backend backend; /* the current one */
	/* Of those, what the current backend takes away from the file. No swap changes it. */
	struct hp_extents movable;
	const struct hp_profile_file *samples; /* if they have picked the pages; else NULL */
	struct hp_source source;
	struct hp_tables tables; /* in front of those pages in the image; mostly empty */
	enum hp_offset offset;
	bool is_in_use; /* the program has run since the load, and may change the pages meanwhile */
	bool is_locked; /* in memory, as by mlockall() */
	struct hp_remap_outcome outcome;
};

/* Adds a reason that does not stop the backend. */
void hp_move_note(struct hp_move *move, enum hp_reason reason);

/* Takes out the pages that must stay, and those that are not hot. The source is open. */
void hp_move_narrow(struct hp_move *move);

/* Runs move->backend, as backend.h describes. */
typedef enum hp_reason hp_backend_fn(struct hp_move *move);
/* Tries the backends in the user's order, until one has finished the segment. */
void hp_move_try_backends(struct hp_move *move, hp_backend_fn *run);

/* Identifies the segment for waste.h; 0 when the settings say that copies are always made. */
uint64_t hp_move_segment_id(const struct hp_move *move);

/* Where @addr, in the movable pages, lies in their image. */
size_t hp_move_image_offset(const struct hp_move *move, uintptr_t addr);

/* The protection of the pages once they have moved. */
int hp_move_prot(const struct hp_move *move);

/* Counts @run as huge. */
void hp_move_note_done(struct hp_move *move, struct hp_span run);

/*
 * Calls @swap for each run of movable pages that nobody has patched. The hole that a failure may
 * leave is mapped from the file again.
 */
enum hp_reason hp_move_swap(struct hp_move *move,
			    bool (*swap)(const struct hp_move *move, struct hp_span run,
					 const void *context),
			    const void *context);

#endif
