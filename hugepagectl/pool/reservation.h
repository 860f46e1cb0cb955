/*
 * Performs the steps of steps.h on the live system. The caller holds the record's lock. Both
 * functions keep @record and its file up to date, and return 0 or a negative errno.
 */
#ifndef HUGEPAGECTL_POOL_RESERVATION_H
#define HUGEPAGECTL_POOL_RESERVATION_H

#include "hugepagectl/pool/steps.h"

/*
 * Stops at the first step that fails, and names it in @failed. A mount that cannot be made or
 * recorded is undone. Returns -ENOTEMPTY rather than hide files. The kernel may give fewer pages
 * than asked for; that is no error, and @record has the number.
 */
int hp_reservation_reserve(const struct hp_steps *steps, struct hp_record *record,
			   enum hp_step_type *failed);

/* Leaves a mount or pages that are in use. That is no error, and they stay in @record. */
int hp_reservation_release(const struct hp_steps *steps, struct hp_record *record);

#endif
