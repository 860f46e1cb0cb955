/* Runs the runtime's own remap inside a tool, on a file that is mapped but never executed. */
#ifndef HUGEPAGECTL_PLAN_TRIAL_H
#define HUGEPAGECTL_PLAN_TRIAL_H

#include "libhp/remap/remap.h"

/*
 * Maps the read-only segment @index of @object from @fd, at the offset that its bias has, and
 * remaps it. The caller unmaps @mapping, which may be empty. A shared image is in use until then,
 * and stays in the cache afterwards.
 */
struct hp_remap_outcome hp_trial_segment(const struct hp_settings *settings,
					 const struct hp_object *object, size_t index, int fd,
					 struct hp_span *mapping);

/*
 * Tries @backend on 2 MiB of a @scratch file, and leaves nothing behind: the pool's copy is a
 * private one. Returns HP_OK, or why it did not work.
 */
enum hp_reason hp_trial(enum hp_backend backend, int scratch);

#endif
