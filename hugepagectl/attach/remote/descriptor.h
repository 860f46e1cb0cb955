/* Giving another process one of our descriptors, for the length of a pause. */
#ifndef HUGEPAGECTL_ATTACH_REMOTE_DESCRIPTOR_H
#define HUGEPAGECTL_ATTACH_REMOTE_DESCRIPTOR_H

#include "hugepagectl/attach/remote/inject.h"

/* Returns its number there, which the caller closes there; or a negative errno. */
long descriptor_pass(struct injector *injector, int fd);

#endif
