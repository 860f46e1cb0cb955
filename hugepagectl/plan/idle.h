/* What an ordinary user can find out about the caches that only their owners can read. */
#ifndef HUGEPAGECTL_PLAN_IDLE_H
#define HUGEPAGECTL_PLAN_IDLE_H

#include <sys/types.h>

/*
 * Visits the owner of each such cache under @mount. If there is one, and none of their images is in
 * use, it returns the pages of the whole mount. Otherwise 0.
 */
long idle_caches_visit(const char *mount, void (*visit)(uid_t owner, void *context), void *context);

#endif
