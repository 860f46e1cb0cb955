/* Writes a profile in the text format of libhp-profile(5). */
#ifndef HUGEPAGECTL_PROFILE_SAVE_H
#define HUGEPAGECTL_PROFILE_SAVE_H

#include "hugepagectl/profile/summary.h"

/* Both return 0, or EXIT_ERROR after a message. The first is for before a long recording. */
int save_check(const char *path);
/* Jobs that start meanwhile read the old file or the new one, and never a part. */
int save_profile(const char *path, const struct summary *summary);

#endif
