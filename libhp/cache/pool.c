#include "libhp/cache/pool.h"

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

enum hp_reason hp_pool_shortage(void)
{
	return hp_proc_number(HP_POOL_SYSFS "/nr_hugepages") > 0 ? HP_POOL_SHORT : HP_POOL_EMPTY;
}

enum hp_reason hp_pool_diagnose(long err, size_t len)
{
	int policy = 0;

	if (err != -ENOMEM && err != -ENOSPC && err != -ENODEV && err != -EINVAL)
		return hp_reason_of(err, HP_REFUSED);
	if (hp_pool_nr_free() < (long)(len / HP_HUGE_SIZE))
		return hp_pool_shortage();
	if (err == -ENODEV || err == -EINVAL)
		return HP_REFUSED;
	hp_sys(get_mempolicy, &policy);
	return (policy & POLICY_MODE_MASK) == POLICY_BIND ? HP_NUMA_POLICY : HP_CGROUP_LIMIT;
}
