/* Which images `cache list` and `cache prune` are about. All zeros picks every image. */
#ifndef HUGEPAGECTL_CACHE_PICK_H
#define HUGEPAGECTL_CACHE_PICK_H

#include "hugepagectl/host/images.h"
#include "hugepagectl/util/options.h"

struct pick {
	bool has_age, has_user;
	long min_age_seconds;
	uid_t user;
	bool keeps_warmed;
	char **files; /* libraries, programs or images; ends with NULL */
};

/* For the rows of options, whose context is the pick. */
bool pick_set_age(const struct cli_option *option, const char *text);
bool pick_set_user(const struct cli_option *option, const char *text);

bool pick_is_narrow(const struct pick *pick);
/* Whether @image meets every condition. One that is in use has no age. */
bool pick_has(const struct pick *pick, const struct hp_image *image);

#endif
