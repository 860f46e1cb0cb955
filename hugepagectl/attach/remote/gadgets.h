/* Finding the instructions that inject.h borrows, in the code of another process. */
#ifndef HUGEPAGECTL_ATTACH_REMOTE_GADGETS_H
#define HUGEPAGECTL_ATTACH_REMOTE_GADGETS_H

#include "hugepagectl/attach/remote/peer.h"

/* Whether peer->gadgets are there now. */
bool gadgets_hold(const struct peer *peer);
/* If not, searches for them. */
bool gadgets_find(struct peer *peer);

#endif
