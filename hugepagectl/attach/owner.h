/*
 * The cache that the runtime would use in another process: that of its user, on a mount that it
 * sees. So its images are shared with that user's other processes, and trusted by nobody else.
 */
#ifndef HUGEPAGECTL_ATTACH_OWNER_H
#define HUGEPAGECTL_ATTACH_OWNER_H

#include "hugepagectl/attach/remote/remote.h"
#include "libhp/remap/move.h"

/* hp_obtain_image(), with that cache. */
int owner_obtain_image(const struct remote *remote, struct hp_move *move, enum hp_reason *reason);

#endif
