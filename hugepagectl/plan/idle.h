/* What an ordinary user can find out about the caches that only their owners can read. */
#ifndef HUGEPAGECTL_PLAN_IDLE_H
#define HUGEPAGECTL_PLAN_IDLE_H

#include <sys/types.h>

/* Visits each such cache under @mount in which no image is in use, with the pages that it holds. */
void idle_caches_visit(const char *mount, void (*visit)(uid_t owner, long nr_pages, void *context),
		       void *context);

#endif
