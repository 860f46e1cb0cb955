/* Putting the code and constants of a running process back on their files. */
#ifndef HUGEPAGECTL_ATTACH_DETACH_DETACH_H
#define HUGEPAGECTL_ATTACH_DETACH_DETACH_H

#include "hugepagectl/attach/common/changes.h"
#include "hugepagectl/attach/remote/remote.h"

/* The huge bytes of a change are those that did not go back. @unused is for `struct work`. */
enum refusal detach_process(struct remote *remote, const struct hp_settings *unused,
			    struct changes *changes);

#endif
