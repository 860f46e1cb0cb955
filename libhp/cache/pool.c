#include "libhp/cache/pool.h"

#include <sys/statfs.h>

#include "libhp/base/proc.h"
#include "libhp/base/span.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"

#define POLICY_BIND 2
#define POLICY_MODE_MASK 0xff

long hp_pool_available(const struct hp_pool *pool)
{
	long unpromised = pool->nr_free - pool->nr_reserved;
	long on_demand = pool->nr_overcommit - pool->nr_surplus;

	return (unpromised > 0 ? unpromised : 0) + (on_demand > 0 ? on_demand : 0);
}

long hp_pool_nr_free(void)
{
	struct hp_pool pool = {
		.nr_free = hp_proc_number(HP_POOL_SYSFS "/free_hugepages"),
		.nr_surplus = hp_proc_number(HP_POOL_SYSFS "/surplus_hugepages"),
		.nr_reserved = hp_proc_number(HP_POOL_SYSFS "/resv_hugepages"),
		.nr_overcommit = hp_proc_number(HP_POOL_SYSFS "/nr_overcommit_hugepages"),
	};

	if (pool.nr_free < 0 || pool.nr_surplus < 0 || pool.nr_reserved < 0 ||
	    pool.nr_overcommit < 0)
		return -ENOENT;
	return hp_pool_available(&pool);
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

static bool read_budget(int dir, const char *path, struct stat *budget)
{
	return !hp_sys(newfstatat, dir, path, budget, AT_SYMLINK_NOFOLLOW) &&
	       S_ISREG(budget->st_mode) && !budget->st_uid && !(budget->st_mode & ~S_IFMT);
}

bool hp_pool_has_budget(int mount)
{
	struct stat budget = { 0 };

	return read_budget(mount, HP_BUDGET_FILE, &budget);
}

/* Only a mount with size= counts its pages. For another, all that are in use may be ours. */
static long count_used(int dir, long nr_in_pool)
{
	struct statfs fs = { 0 };

	if (!hp_sys(fstatfs, dir, &fs) && (long)fs.f_blocks > 0)
		return (long)(fs.f_blocks - fs.f_bfree);
	return nr_in_pool - hp_proc_number(HP_POOL_SYSFS "/free_hugepages") +
	       hp_proc_number(HP_POOL_SYSFS "/resv_hugepages");
}

static long budget_left(int dir, const char *path)
{
	long nr_in_pool = hp_proc_number(HP_POOL_SYSFS "/nr_hugepages"), nr_ours;
	struct stat budget = { 0 };

	if (nr_in_pool < 0 || !read_budget(dir, path, &budget))
		return -1;
	/* If the pool has shrunk since then, the missing pages come out of our budget. */
	nr_ours = nr_in_pool - hp_proc_number(HP_POOL_SYSFS "/surplus_hugepages") -
		  budget.st_atim.tv_sec;
	if (nr_ours > budget.st_mtim.tv_sec)
		nr_ours = budget.st_mtim.tv_sec;
	return nr_ours - count_used(dir, nr_in_pool);
}

long hp_pool_budget_of_mount(int mount)
{
	return budget_left(mount, HP_BUDGET_FILE);
}

long hp_pool_budget_left(int dir)
{
	return budget_left(dir, "../" HP_BUDGET_FILE);
}

long hp_pool_nr_usable(const struct hp_settings *settings, int dir)
{
	long nr_free = hp_pool_nr_free(), nr_left;

	if (!settings->has_budget)
		return nr_free;
	nr_left = hp_pool_budget_left(dir);
	return nr_left < 0 ? 0 : nr_left < nr_free ? nr_left : nr_free;
}

/* The pool is short, or there is none. */
static enum hp_reason shortage(void)
{
	return hp_proc_number(HP_POOL_SYSFS "/nr_hugepages") > 0 ? HP_POOL_SHORT : HP_POOL_EMPTY;
}

enum hp_reason hp_pool_diagnose(long err, size_t len)
{
	int policy = 0;

	if (err != -ENOMEM && err != -ENOSPC && err != -ENODEV && err != -EINVAL)
		return hp_reason_of(err, HP_REFUSED);
	if (hp_pool_nr_free() < (long)(len / HP_HUGE_SIZE))
		return shortage();
	if (err == -ENODEV || err == -EINVAL)
		return HP_REFUSED;
	hp_sys(get_mempolicy, &policy);
	return (policy & POLICY_MODE_MASK) == POLICY_BIND ? HP_NUMA_POLICY : HP_CGROUP_LIMIT;
}
