/* Giving another process one of our descriptors, for the length of a pause. */
#ifndef HUGEPAGECTL_ATTACH_REMOTE_LEND_H
#define HUGEPAGECTL_ATTACH_REMOTE_LEND_H

#include "hugepagectl/attach/remote/inject.h"

/* Returns its number there, which the caller closes there; or a negative errno. */
long lend_descriptor(struct injector *injector, int fd);

#endif
