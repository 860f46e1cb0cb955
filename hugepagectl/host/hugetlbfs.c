#include "hugepagectl/host/hugetlbfs.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "libhp/base/span.h"
#include "libhp/cache/cache.h"

/*
 * It prints errors for a long line in the mount table, or a hidden /proc/meminfo, and some of its
 * variables make it print more. So it gets no stderr. Returns what unmute() needs.
 */
static int mute(void)
{
	int saved = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 3);
	int sink = saved < 0 ? -1 : open("/dev/null", O_WRONLY | O_CLOEXEC);

	if (sink >= 0) {
		dup2(sink, STDERR_FILENO);
		close(sink);
	}
	return saved;
}

static void unmute(int saved)
{
	if (saved < 0)
		return;
	dup2(saved, STDERR_FILENO);
	close(saved);
}

/* It reads the whole mount table when it is loaded, so it is loaded only when it is needed. */
static void *find_function(const char *name)
{
	void *library = dlopen("libhugetlbfs.so.0", RTLD_NOW);

	if (!library)
		library = dlopen("libhugetlbfs.so", RTLD_NOW);
	return library ? dlsym(library, name) : NULL;
}

int hp_hugetlbfs_sizes(long *sizes, int max)
{
	int saved = mute();
	int (*get_sizes)(long *sizes, int max) = find_function("gethugepagesizes");
	int count = get_sizes ? get_sizes(sizes, max) : 0;

	unmute(saved);
	return count > 0 ? count : 0;
}

const char *hp_hugetlbfs_named_mount(void)
{
	const char *named = getenv("HUGETLB_PATH"), *found;
	const char *(*find_path)(long page_size);
	struct statfs fs;
	int saved;

	if (!named || !*named)
		return NULL;
	saved = mute();
	find_path = find_function("hugetlbfs_find_path_for_size");
	found = find_path ? find_path(HP_HUGE_SIZE) : NULL;
	unmute(saved);
	if (found)
		return found;
	return !statfs(named, &fs) && hp_cache_judge(&fs).backend == HP_POOL ? named : NULL;
}
