/* Which processes map the shared images. Those that we may not read are left out. */
#ifndef HUGEPAGECTL_CACHE_USERS_H
#define HUGEPAGECTL_CACHE_USERS_H

#include "hugepagectl/host/images.h"

struct image_users {
	pid_t *pids; /* ascending */
	size_t count;
};

/* One entry for each of @images. */
struct image_users *image_users_find(const struct hp_images *images);
void image_users_free(struct image_users *users, size_t count);

#endif
