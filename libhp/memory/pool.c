#include "libhp/memory/pool.h"

#include <limits.h>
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

/* 0 when it is missing. The cap, far above any real pool, keeps sums and byte sizes in range. */
static long counter(int dir, const char *name)
{
	long number = hp_proc_field_at(dir, name, "");

	return number < 0 ? 0 : number > INT32_MAX ? INT32_MAX : number;
}

bool hp_pool_read(const char *sysfs, struct hp_pool *pool)
{
	int dir = hp_sys_open(AT_FDCWD, sysfs, O_PATH | O_DIRECTORY);

	pool->nr_surplus = counter(dir, "surplus_hugepages");
	/* Reading nr_hugepages counts the surplus pages, though writing it does not. */
	pool->nr_pages = counter(dir, "nr_hugepages") - pool->nr_surplus;
	pool->nr_free = counter(dir, "free_hugepages");
	pool->nr_reserved = counter(dir, "resv_hugepages");
	pool->nr_overcommit = counter(dir, "nr_overcommit_hugepages");
	hp_sys_close(dir);
	return dir >= 0;
}

long hp_pool_nr_free_on_node(unsigned int node)
{
	char path[96];

	return hp_proc_number(hp_format(
		path, "/sys/devices/system/node/node%u/hugepages/hugepages-2048kB/free_hugepages",
		node));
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

long hp_pool_budget_at(int dir, const char *path)
{
	struct stat budget = { 0 };
	struct statfs fs = { 0 };
	struct hp_pool pool;
	long nr_ours;

	if (!read_budget(dir, path, &budget) || !hp_pool_read(HP_POOL_SYSFS, &pool))
		return -1;
	/* If the pool has shrunk since then, the missing pages come out of our budget. */
	nr_ours = pool.nr_pages - budget.st_atim.tv_sec;
	if (nr_ours > budget.st_mtim.tv_sec)
		nr_ours = budget.st_mtim.tv_sec;
	/* Only a mount with size= counts its pages. For another, all that are in use may be ours.
	 */
	if (!hp_sys(fstatfs, dir, &fs) && (long)fs.f_blocks > 0)
		return nr_ours - (long)(fs.f_blocks - fs.f_bfree);
	return nr_ours - (pool.nr_pages + pool.nr_surplus - pool.nr_free + pool.nr_reserved);
}

long hp_pool_budget_left(int dir)
{
	return hp_pool_budget_at(dir, "../" HP_BUDGET_FILE);
}

long hp_pool_nr_usable(const struct hp_settings *settings, int dir)
{
	struct hp_pool pool;
	long nr_free = hp_pool_read(HP_POOL_SYSFS, &pool) ? hp_pool_available(&pool) : -ENOENT;
	long nr_left = settings->has_budget ? hp_pool_budget_left(dir) : LONG_MAX;

	return nr_left < 0 ? 0 : nr_left < nr_free ? nr_left : nr_free;
}

enum hp_reason hp_pool_diagnose(long err, size_t len)
{
	struct hp_pool pool;
	int policy = 0;

	if (err != -ENOMEM && err != -ENOSPC && err != -ENODEV && err != -EINVAL)
		return hp_reason_of(err, HP_REFUSED);
	if (!hp_pool_read(HP_POOL_SYSFS, &pool) ||
	    hp_pool_available(&pool) < (long)(len / HP_HUGE_SIZE))
		return pool.nr_pages + pool.nr_surplus ? HP_POOL_SHORT : HP_POOL_EMPTY;
	if (err == -ENODEV || err == -EINVAL)
		return HP_REFUSED;
	hp_sys(get_mempolicy, &policy);
	return (policy & POLICY_MODE_MASK) == POLICY_BIND ? HP_NUMA_POLICY : HP_CGROUP_LIMIT;
}
