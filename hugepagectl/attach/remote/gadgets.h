/* Finding the instructions that inject.h needs, the gadgets of cpu.h, in another process. */
#ifndef HUGEPAGECTL_ATTACH_REMOTE_GADGETS_H
#define HUGEPAGECTL_ATTACH_REMOTE_GADGETS_H

#include "hugepagectl/attach/remote/remote.h"

/* Whether remote->gadgets still point at those instructions. */
bool gadgets_are_valid(const struct remote *remote);
/* If not, searches for them. */
bool gadgets_find(struct remote *remote);

/* libc, the loader and the vDSO. They have both gadgets, are small, and are never unloaded. */
bool gadgets_is_system_code(const struct hp_mapping *mapping);

#endif
