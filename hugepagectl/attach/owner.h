/*
 * The cache that the runtime would use in another process: that of its user, on a mount that it
 * sees. So its images are shared with that user's other processes, and trusted by nobody else.
 */
#ifndef HUGEPAGECTL_ATTACH_OWNER_H
#define HUGEPAGECTL_ATTACH_OWNER_H

#include "hugepagectl/attach/remote/remote.h"
#include "libhp/base/proc.h"
#include "libhp/settings/settings.h"

struct owner {
	uid_t uid, our_uid;
	gid_t gid, our_gid;
	int mount;		/* negative when there is none, or it would not be safe */
	struct hp_fd_link path; /* for settings->cache; without a mount, no cache is there */
};

void owner_find(struct owner *owner, const struct remote *remote,
		const struct hp_settings *settings, enum hp_backend backend);
void owner_close(struct owner *owner);

/* Between these two, we act as that user towards files. */
void owner_become(const struct owner *owner);
void owner_leave(const struct owner *owner);

#endif
