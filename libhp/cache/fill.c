#include "libhp/cache/fill.h"

#include <sys/file.h>

#include "libhp/base/file.h"
#include "libhp/base/span.h"
#include "libhp/base/sys.h"
#include "libhp/cache/pool.h"
#include "libhp/cache/proof.h"
#include "libhp/cache/room.h"

#define MAX_INTERRUPTIONS 8
#define MAX_COLLISIONS 8

/* The name tells our tools what the mapping is. Whoever finds it there may remove it. */
static int create_in_cache(int dir)
{
	struct hp_tally tally = hp_tally_read(dir);
	int fd = -EEXIST;

	for (int i = 0; i < MAX_COLLISIONS && fd == -EEXIST; i++) {
		fd = hp_sys_open(dir, HP_PRIVATE_COPY, O_RDWR | O_CREAT | O_EXCL);
		hp_sys(unlinkat, dir, HP_PRIVATE_COPY);
	}
	hp_tally_write(tally, 0);
	hp_sys(flock, dir, LOCK_UN);
	return fd;
}

int hp_fill_create_private(const struct hp_content *content)
{
	if (content->payer >= 0)
		return create_in_cache(content->payer);
	return hp_sys(memfd_create, "libhp", HP_MFD_CLOEXEC | HP_MFD_HUGETLB | HP_FLAG_HUGE_2MB);
}

/* Where a fault would be SIGBUS, as under a cgroup limit, fallocate() fails cleanly. */
static long allocate_page(int fd, size_t offset)
{
	long err = -EINTR;

	/* SIGSTOP and debuggers interrupt it in spite of the signal mask. */
	for (int i = 0; i < MAX_INTERRUPTIONS && err == -EINTR; i++)
		err = hp_sys(fallocate, fd, 0, offset, HP_HUGE_SIZE);
	return err;
}

/* Setting the access time changes the ctime too. The mtime is the cache's tally. */
void hp_fill_show_progress(int dir)
{
	const struct timespec times[2] = { { .tv_nsec = UTIME_NOW }, { .tv_nsec = UTIME_OMIT } };

	if (dir >= 0)
		hp_sys(utimensat, dir, 0, times);
}

/* HP_REFUSED means that an allocation failed with *@err. */
static enum hp_reason fill_pages(int fd, char *to, const struct hp_content *content, int dir,
				 long *err)
{
	/* The proof may write the file to disk, so it waits until the pages are reserved. */
	if (dir >= 0 && !hp_proof_begin(content->fd, content->st))
		return HP_UNPROVEN_FILE;
	/* Page by page, so that the copy finds the zeroed page still in the CPU's cache. */
	for (size_t done = 0; done < content->len; done += HP_HUGE_SIZE) {
		*err = allocate_page(fd, done);
		if (*err)
			return HP_REFUSED;
		if (content->read_page(content->context, done, to + done))
			return HP_FILE_CHANGED;
		hp_fill_show_progress(dir);
	}
	if (content->is_code)
		__builtin___clear_cache(to, to + content->len);
	return HP_OK;
}

/* SELinux and AppArmor may forbid that. It is better to learn so before the work than after it. */
static bool may_execute(int fd)
{
	long addr = hp_sys(mmap, 0, HP_HUGE_SIZE, PROT_READ | PROT_EXEC,
			   MAP_PRIVATE | MAP_NORESERVE, fd, 0);

	if (addr >= 0)
		hp_sys(munmap, addr, HP_HUGE_SIZE);
	return addr != -EACCES && addr != -EPERM;
}

static bool is_over_budget(const struct hp_content *content, size_t more_bytes)
{
	return content->payer >= 0 &&
	       hp_pool_budget_left(content->payer) < (long)(more_bytes / HP_HUGE_SIZE);
}

enum hp_reason hp_fill(int fd, const struct hp_content *content, int dir)
{
	enum hp_reason reason;
	long addr, err = 0;

	if (!hp_file_may_grow_to(content->len))
		return HP_FSIZE_LIMIT;
	if (content->is_code && !may_execute(fd))
		return HP_REFUSED;
	if (is_over_budget(content, content->len))
		return HP_OVER_BUDGET;
	/* This reserves all pages or none, so a short pool costs no zeroing and starves nobody. */
	addr = hp_sys(mmap, 0, content->len, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (addr < 0)
		return hp_pool_diagnose(addr, content->len);
	/* Another user may have spent the same pages in the meantime. */
	if (is_over_budget(content, 0))
		reason = HP_OVER_BUDGET;
	else
		reason = fill_pages(fd, (char *)addr, content, dir, &err);
	hp_sys(munmap, addr, content->len);
	/* Give the pages back first, so that the diagnosis sees the pool as it was. */
	if (reason)
		hp_sys(ftruncate, fd, 0);
	return err ? hp_pool_diagnose(err, content->len) : reason;
}
