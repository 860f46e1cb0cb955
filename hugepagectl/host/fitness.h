/* Whether a directory can hold this user's images, by the runtime's own rule. */
#ifndef HUGEPAGECTL_HOST_FITNESS_H
#define HUGEPAGECTL_HOST_FITNESS_H

#include "hugepagectl/host/host.h"
#include "libhp/cache/cache.h"

/* The hugetlbfs mount that @directory is on, or NULL. */
const struct hp_mount *fitness_mount_of(const struct hp_host *host, const char *directory);

/* Of a mount alone, from its line in the mount table. */
struct hp_fitness fitness_of_mount(const struct hp_mount *mount);

/* Of @directory, with the user's right to write there. */
struct hp_fitness fitness_of(const struct hp_host *host, const char *directory);

/* What is wrong, such as "is mounted noexec". */
const char *fitness_fault_text(enum hp_mount_fault fault);

/* The user's own directory in @directory. The caller frees it. */
char *fitness_own_directory(const char *directory);

#endif
