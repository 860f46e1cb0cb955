/* Putting the code and constants of a running process back on their files. */
#ifndef HUGEPAGECTL_ATTACH_DETACH_DETACH_H
#define HUGEPAGECTL_ATTACH_DETACH_DETACH_H

#include "hugepagectl/attach/common/request.h"

/* The huge bytes of a change are those that did not go back. */
enum refusal detach_process(struct changes *changes, const struct change_request *request);

#endif
