#include "libhp/cache/pool.h"

#include "libhp/base/proc.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"
#include "libhp/cache/proof.h"

#define POOL "/sys/kernel/mm/hugepages/hugepages-2048kB/"
#define POLICY_BIND 2
#define POLICY_MODE_MASK 0xff

long hp_pool_nr_free(void)
{
	long nr_free = hp_proc_number(POOL "free_hugepages");
	long nr_reserved = hp_proc_number(POOL "resv_hugepages");
	long nr_overcommit = hp_proc_number(POOL "nr_overcommit_hugepages");
	long nr_surplus = hp_proc_number(POOL "surplus_hugepages");

	if (nr_free < 0 || nr_reserved < 0 || nr_overcommit < 0 || nr_surplus < 0)
		return -ENOENT;
	return (nr_free > nr_reserved ? nr_free - nr_reserved : 0) +
	       (nr_overcommit > nr_surplus ? nr_overcommit - nr_surplus : 0);
}

long hp_pool_nr_free_on_node(unsigned int node)
{
	char path[96];
	struct hp_strbuf text = HP_STRBUF(path);

	hp_strbuf_add(&text, "/sys/devices/system/node/node");
	hp_strbuf_number(&text, node, 10, 1);
	hp_strbuf_add(&text, "/hugepages/hugepages-2048kB/free_hugepages");
	return hp_proc_number(path);
}

enum hp_reason hp_pool_diagnose(long err, size_t len)
{
	int policy = 0;

	if (err != -ENOMEM && err != -ENOSPC && err != -ENODEV && err != -EINVAL)
		return hp_reason_of(err, HP_REFUSED);
	if (hp_pool_nr_free() < (long)(len / HP_HUGE_SIZE))
		return hp_proc_number(POOL "nr_hugepages") > 0 ? HP_POOL_SHORT : HP_POOL_EMPTY;
	if (err == -ENODEV || err == -EINVAL)
		return HP_REFUSED;
	hp_sys(get_mempolicy, &policy);
	return (policy & POLICY_MODE_MASK) == POLICY_BIND ? HP_NUMA_POLICY : HP_CGROUP_LIMIT;
}

/* Where a fault would be SIGBUS, as under a cgroup limit, fallocate() fails cleanly. */
static long allocate_page(int fd, size_t offset)
{
	long err = -EINTR;

	/* SIGSTOP and debuggers interrupt it in spite of the signal mask. */
	for (int i = 0; i < 8 && err == -EINTR; i++)
		err = hp_sys(fallocate, fd, 0, offset, HP_HUGE_SIZE);
	return err;
}

/* Setting the access time changes the ctime too. The mtime is the cache's tally. */
void hp_hugetlb_show_progress(int dir)
{
	const struct timespec times[2] = { { .tv_nsec = UTIME_NOW }, { .tv_nsec = UTIME_OMIT } };

	if (dir >= 0)
		hp_sys(utimensat, dir, 0, times);
}

/* Page by page, so that the copy finds the zeroed page still in the CPU's cache. */
static long fill_pages(int fd, char *to, const struct hp_source *source, int dir)
{
	size_t done = 0;

	hp_extents_foreach(extent, source->pages) {
		for (uintptr_t at = extent->start; at < extent->end; at += HP_HUGE_SIZE) {
			long err = allocate_page(fd, done);

			if (err)
				return err;
			if (hp_source_read(source, (struct hp_span){ at, at + HP_HUGE_SIZE },
					   to + done))
				return -ESTALE;
			done += HP_HUGE_SIZE;
			hp_hugetlb_show_progress(dir);
		}
	}
	if (source->segment->kind == HP_CODE)
		__builtin___clear_cache(to, to + done);
	return 0;
}

enum hp_reason hp_hugetlb_fill(int fd, const struct hp_source *source, int dir)
{
	size_t len = hp_extents_len(source->pages);
	long addr, err;

	if (!hp_file_may_grow_to(len))
		return HP_FSIZE_LIMIT;
	/* This reserves all pages or none, so a short pool costs no zeroing and starves nobody. */
	addr = hp_sys(mmap, 0, len, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (addr < 0)
		return hp_pool_diagnose(addr, len);
	/* The proof may write the file to disk, which is not worth it without the pages. */
	if (dir >= 0 && !hp_proof_begin(source->file.fd, &source->st))
		err = -ENOTRECOVERABLE;
	else
		err = fill_pages(fd, (char *)addr, source, dir);
	hp_sys(munmap, addr, len);
	if (!err)
		return HP_OK;
	/* Give the pages back first, so that the diagnosis sees the pool as it was. */
	hp_sys(ftruncate, fd, 0);
	if (err == -ENOTRECOVERABLE)
		return HP_UNPROVEN_FILE;
	return err == -ESTALE ? HP_FILE_CHANGED : hp_pool_diagnose(err, len);
}
