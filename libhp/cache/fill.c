#include "libhp/cache/fill.h"

#include "libhp/base/anon.h"
#include "libhp/base/file.h"
#include "libhp/base/span.h"
#include "libhp/base/sys.h"
#include "libhp/cache/ledger.h"
#include "libhp/cache/proof.h"
#include "libhp/memory/pool.h"
#include "libhp/memory/shm.h"
#include "libhp/memory/spare.h"
#include "libhp/memory/thp.h"

#define MAX_INTERRUPTIONS 8
#define MAX_COLLISIONS 8

/* The name tells our tools what the mapping is. Whoever finds it in @dir may remove it. */
int hp_fill_create_private(enum hp_backend backend, int dir)
{
	const char *name = backend == HP_SHM ? HP_SHM_COPY : HP_POOL_COPY;
	int fd = -EEXIST;

	if (dir < 0)
		return hp_sys_memfd(name,
				    backend == HP_SHM ? 0 : HP_MFD_HUGETLB | HP_FLAG_HUGE_2MB);
	for (int i = 0; i < MAX_COLLISIONS && fd == -EEXIST; i++) {
		fd = hp_sys_open(dir, name, O_RDWR | O_CREAT | O_EXCL);
		hp_sys(unlinkat, dir, name);
	}
	return fd;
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

void hp_fill_show_progress(int dir)
{
	if (dir >= 0)
		hp_sys(utimensat, dir);
}

/* Page by page, so that the copy finds the zeroed page still in the CPU's cache. */
static enum hp_reason copy_page(const struct hp_content *content, size_t offset, char *to, int dir)
{
	if (content->read_page(content->context, offset, to))
		return HP_FILE_CHANGED;
	if (content->is_code)
		__builtin___clear_cache(to, to + HP_HUGE_SIZE);
	hp_fill_show_progress(dir);
	return HP_OK;
}

/* The proof may write the file to disk, so it waits until we know that there is memory. */
static enum hp_reason begin_proof(const struct hp_content *content, int dir)
{
	return dir < 0 || hp_proof_begin(content->fd, content->st) ? HP_OK : HP_UNPROVEN_FILE;
}

/* HP_REFUSED means that an allocation failed with *@err. */
static enum hp_reason fill_pool_pages(int fd, char *to, const struct hp_content *content, int dir,
				      long *err)
{
	enum hp_reason reason = begin_proof(content, dir);

	for (size_t done = 0; done < content->len && !reason; done += HP_HUGE_SIZE) {
		*err = allocate_page(fd, done);
		reason = *err ? HP_REFUSED : copy_page(content, done, to + done, dir);
	}
	return reason;
}

/* SELinux and AppArmor may forbid executing the file. Find that out before the slow copy. */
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
	return content->budget_dir >= 0 &&
	       hp_pool_budget_left(content->budget_dir) < (long)(more_bytes / HP_HUGE_SIZE);
}

static enum hp_reason fill_pool(int fd, const struct hp_content *content, int dir)
{
	enum hp_reason reason;
	long addr, err = 0;

	if (is_over_budget(content, content->len))
		return HP_OVER_BUDGET;
	/* This reserves all pages or none, so with too few we neither zero nor hold any. */
	addr = hp_sys(mmap, 0, content->len, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (addr < 0)
		return hp_pool_diagnose(addr, content->len);
	/* Another user may have used the same budget in the meantime. */
	if (is_over_budget(content, 0))
		reason = HP_OVER_BUDGET;
	else
		reason = fill_pool_pages(fd, (char *)addr, content, dir, &err);
	hp_sys(munmap, addr, content->len);
	/* Give the pages back first, so that the diagnosis sees the pool as it was. */
	if (reason)
		hp_sys(ftruncate, fd, 0);
	return err ? hp_pool_diagnose(err, content->len) : reason;
}

/* One page is mapped at a time: after mlockall(), a mapping takes all its memory at once. */
static enum hp_reason fill_shm_page(int fd, const struct hp_content *content, size_t offset,
				    int dir)
{
	enum hp_reason reason = hp_shm_allocate(fd, offset);
	long page;

	if (reason)
		return reason;
	page = hp_map_aligned(HP_HUGE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
	if (page < 0)
		return HP_REFUSED;
	reason = copy_page(content, offset, (char *)page, dir);
	hp_sys(munmap, page, HP_HUGE_SIZE);
	return reason;
}

/* Whether the rest fits, after @done bytes. Check again before passing *@next_check. */
static enum hp_reason check_memory(const struct hp_content *content, size_t done,
				   size_t *next_check)
{
	long others = hp_ledger_note(content->owner, content->owned + content->len), spare;

	if (!hp_memory_spare(others + (long)(content->owned + done),
			     content->settings->has_large_share, &spare))
		return HP_MEMORY_UNKNOWN;
	if (spare < (long)(content->len - done))
		return HP_MEMORY_SHORT;
	*next_check = done + spare / HP_MAX_PARALLEL_FILLS;
	return HP_OK;
}

static enum hp_reason fill_shm(int fd, const struct hp_content *content, int dir)
{
	size_t next_check = 0;
	enum hp_reason reason = check_memory(content, 0, &next_check);

	if (!reason)
		reason = hp_sys(ftruncate, fd, content->len) ? HP_REFUSED :
							       begin_proof(content, dir);
	for (size_t done = 0; done < content->len && !reason;) {
		reason = fill_shm_page(fd, content, done, dir);
		done += HP_HUGE_SIZE;
		/* The check after the last page sees every process that filled at the same time. */
		if (!reason && (done + HP_HUGE_SIZE > next_check || done == content->len))
			reason = check_memory(content, done, &next_check);
	}
	/* Closing would not free the pages, if another thread has forked meanwhile. */
	if (reason) {
		hp_sys(ftruncate, fd, 0);
		hp_ledger_note(content->owner, content->owned);
	}
	return reason;
}

enum hp_reason hp_fill_admit(struct hp_content *content)
{
	if (!hp_file_may_grow_to(content->len))
		return HP_FSIZE_LIMIT;
	if (content->type.backend == HP_SHM && hp_thp_has_run_out())
		return HP_SHM_SHORT;
	return hp_waste_begin(&content->copy) ? HP_OK : HP_SHORT_LIVED;
}

enum hp_reason hp_fill(int fd, const struct hp_content *content, int dir)
{
	enum hp_reason reason;

	if (content->is_code && !may_execute(fd))
		return HP_REFUSED;
	reason = content->type.backend == HP_SHM ? fill_shm(fd, content, dir) :
						   fill_pool(fd, content, dir);
	if (!reason || reason == HP_SHM_SHORT)
		hp_waste_end(&content->copy);
	return reason;
}
