#include "libhp/elf/scratch.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include "libhp/base/file.h"
#include "libhp/base/lock.h"
#include "libhp/base/sys.h"
#include "libhp/memory/thp.h"

/* Read-only, since a file that is open for writing gets no transparent huge pages. */
int hp_scratch_open(size_t place)
{
	/* /var/tmp first: /tmp is often tmpfs, where no library lives. */
	const char *directories[HP_NR_SCRATCH_PLACES] = { "/var/tmp", "/tmp",
							  secure_getenv("HOME") };
	char path[PATH_MAX];
	int writer, fd = -1;
	struct statfs fs;

	if (!directories[place] || statfs(directories[place], &fs) || fs.f_flags & ST_NOEXEC)
		return -1;
	snprintf(path, sizeof(path), "%s/.libhp-trial-XXXXXX", directories[place]);
	writer = mkostemp(path, O_CLOEXEC);
	if (writer < 0)
		return -1;
	if (hp_file_may_grow_to(HP_SCRATCH_SIZE) && ftruncate(writer, HP_SCRATCH_SIZE) == 0)
		fd = open(path, O_RDONLY | O_CLOEXEC);
	unlink(path);
	close(writer);
	return fd;
}

/* Sets *@fd to -1 unless it can be collapsed. */
static void try_collapse(void *fd)
{
	if (hp_thp_check() ||
	    hp_thp_collapse_file(*(int *)fd, 0, HP_HUGE_SIZE, PROT_READ | PROT_EXEC))
		*(int *)fd = -1;
}

bool hp_thp_works_like(const char *path)
{
	struct statfs theirs, ours;
	bool works = false;

	for (size_t place = 0; place < HP_NR_SCRATCH_PLACES && !works; place++) {
		int scratch = hp_scratch_open(place), huge = scratch;

		works = scratch >= 0 && !statfs(path, &theirs) && !fstatfs(scratch, &ours) &&
			ours.f_type == theirs.f_type && hp_lock_run(try_collapse, &huge) &&
			huge >= 0;
		hp_sys_close(scratch);
	}
	return works;
}
