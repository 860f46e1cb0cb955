#include "libhp/cache/fill.h"

#include "libhp/base/file.h"
#include "libhp/base/span.h"
#include "libhp/base/sys.h"
#include "libhp/cache/pool.h"
#include "libhp/cache/proof.h"

#define MAX_INTERRUPTIONS 8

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

enum hp_reason hp_fill(int fd, const struct hp_content *content, int dir)
{
	enum hp_reason reason;
	long addr, err = 0;

	if (!hp_file_may_grow_to(content->len))
		return HP_FSIZE_LIMIT;
	/* This reserves all pages or none, so a short pool costs no zeroing and starves nobody. */
	addr = hp_sys(mmap, 0, content->len, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (addr < 0)
		return hp_pool_diagnose(addr, content->len);
	reason = fill_pages(fd, (char *)addr, content, dir, &err);
	hp_sys(munmap, addr, content->len);
	/* Give the pages back first, so that the diagnosis sees the pool as it was. */
	if (reason)
		hp_sys(ftruncate, fd, 0);
	return err ? hp_pool_diagnose(err, content->len) : reason;
}
