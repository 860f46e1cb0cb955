/* Short names for the content of files, by which `compare` sees that hosts have different ones. */
#ifndef HUGEPAGECTL_CHECK_DUMP_DIGEST_H
#define HUGEPAGECTL_CHECK_DUMP_DIGEST_H

#include <jansson.h>

#include "libhp/elf/file.h"

/* Both give a JSON string, or NULL without memory. For a bad profile it is the mistake. */
json_t *digest_of_build(const struct hp_elf *elf);
json_t *digest_of_profile(const char *path);

#endif
