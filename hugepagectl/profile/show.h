/* What `profile` prints. */
#ifndef HUGEPAGECTL_PROFILE_SHOW_H
#define HUGEPAGECTL_PROFILE_SHOW_H

#include "hugepagectl/profile/verdict.h"

/* @output is the saved profile, or NULL. */
void show_text(const struct summary *summary, const struct verdict *verdict, const char *output);
void show_json(const struct summary *summary, const struct verdict *verdict, const char *output);

#endif
