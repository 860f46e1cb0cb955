#include "hugepagectl/plan/idle.h"

#include <glob.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "hugepagectl/util/cli.h"
#include "libhp/cache/cache.h"

/* A line of /proc/locks is "1: FLOCK  ADVISORY  READ PID MAJOR:MINOR:INODE 0 EOF". */
static bool may_be_lock_of(const char *line, const struct stat *cache)
{
	char device[32], process[32];
	const char *found;
	struct stat st;

	snprintf(device, sizeof(device), " %02x:%02x:", major(cache->st_dev), minor(cache->st_dev));
	found = strstr(line, device);
	if (!found)
		return false;
	while (found > line && found[-1] != ' ')
		found--;
	snprintf(process, sizeof(process), "/proc/%ld", strtol(found, NULL, 10));
	/* A lock outlives its process in the children, and root may own a user's entry in /proc. */
	return stat(process, &st) || !st.st_uid || st.st_uid == cache->st_uid;
}

/* Each process that maps an image holds a lock on it. */
static bool may_be_in_use(const struct stat *cache)
{
	FILE *locks = fopen("/proc/locks", "re");
	bool may_be = !locks;
	char line[256];

	while (!may_be && fgets(line, sizeof(line), locks))
		may_be = may_be_lock_of(line, cache);
	if (locks)
		fclose(locks);
	return may_be;
}

long idle_caches_visit(const char *mount, void (*visit)(uid_t owner, void *context), void *context)
{
	char *pattern = cli_text("%s/" HP_CACHE_PREFIX "[0-9]*", mount);
	size_t nr_hidden = 0, nr_idle = 0;
	struct statfs fs = { 0 };
	glob_t caches = { 0 };
	struct stat st;

	glob(pattern, 0, NULL, &caches);
	for (size_t i = 0; i < caches.gl_pathc; i++) {
		if (!access(caches.gl_pathv[i], R_OK) || lstat(caches.gl_pathv[i], &st))
			continue;
		nr_hidden++;
		nr_idle += !may_be_in_use(&st);
		visit(st.st_uid, context);
	}
	globfree(&caches);
	free(pattern);
	if (nr_hidden && nr_idle == nr_hidden)
		statfs(mount, &fs);
	return (long)(fs.f_blocks - fs.f_bfree);
}
