/* Putting the code and constants of a running process back on their files. */
#ifndef HUGEPAGECTL_DETACH_DETACH_H
#define HUGEPAGECTL_DETACH_DETACH_H

#include "hugepagectl/live/changes.h"
#include "hugepagectl/remote/peer.h"

/* A change's huge bytes are those that stay away from the file. @unused fits worker.h. */
enum refusal detach_process(struct peer *peer, const struct hp_settings *unused,
			    struct changes *changes);

#endif
