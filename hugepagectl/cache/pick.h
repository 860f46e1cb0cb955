/* Which images `cache list` and `cache prune` are about. All zeros picks every image. */
#ifndef HUGEPAGECTL_CACHE_PICK_H
#define HUGEPAGECTL_CACHE_PICK_H

#include "hugepagectl/host/images.h"

struct pick {
	bool has_age, has_user;
	long min_age_seconds;
	uid_t user;
	bool keeps_warmed;
	char **files; /* libraries, programs or images; ends with NULL */
};

/* False after a message. */
bool pick_set_age(struct pick *pick, const char *text);
bool pick_set_user(struct pick *pick, const char *text);

bool pick_is_narrow(const struct pick *pick);
/* Leaves in @images those that meet every condition. One that is in use has no age. */
void pick_images(const struct pick *pick, struct hp_images *images);

#endif
