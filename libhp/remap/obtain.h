/* Getting a file of huge pages with the bytes of a segment: a shared image, or a private copy. */
#ifndef HP_REMAP_OBTAIN_H
#define HP_REMAP_OBTAIN_H

#include "libhp/remap/move.h"

/*
 * A descriptor of the whole image of move->movable, on move->backend; or -1 with a reason. Sets
 * move->tables and *@is_shared, and notes why the image is not shared.
 */
int hp_obtain_image(struct hp_move *move, bool *is_shared, enum hp_reason *reason);

#endif
