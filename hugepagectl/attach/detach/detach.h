/* Putting the code and constants of a running process back on their files. */
#ifndef HUGEPAGECTL_ATTACH_DETACH_DETACH_H
#define HUGEPAGECTL_ATTACH_DETACH_DETACH_H

#include "hugepagectl/attach/live/changes.h"
#include "hugepagectl/attach/remote/peer.h"

/* A change's huge bytes are those that stay away from the file. @unused fits worker.h. */
enum refusal detach_process(struct peer *peer, const struct hp_settings *unused,
			    struct changes *changes);

#endif
