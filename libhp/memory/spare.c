#include "libhp/memory/spare.h"

#include <errno.h>

#include "libhp/base/proc.h"
#include "libhp/base/span.h"
#include "libhp/base/string.h"
#include "libhp/memory/cgroup.h"

#define SHARE 16
#define SMALL_SHARE 64
/* Below this we take nothing: parallel fills of one page each could come near the limit. */
#define MIN_AVAILABLE (2 * HP_MAX_PARALLEL_FILLS * (long)HP_HUGE_SIZE)
#define UNLIMITED (LONG_MAX / 2) /* cgroup v1 shows "no limit" as a number above this */
#define STRICT_OVERCOMMIT 2
#define MAX_FILE_NAME 32

/* A number in a file of a cgroup. */
struct counter {
	char file[MAX_FILE_NAME], key[MAX_FILE_NAME];
};

static const struct version {
	struct counter limits[2], usage, droppable[2], copies;
} versions[] = {
	{ { { "memory.limit_in_bytes", "" }, { "memory.stat", "hierarchical_memory_limit " } },
	  { "memory.usage_in_bytes", "" },
	  { { "memory.stat", "total_active_file " }, { "memory.stat", "total_inactive_file " } },
	  { "memory.stat", "total_shmem " } },
	{ { { "memory.max", "" }, { "memory.high", "" } },
	  { "memory.current", "" },
	  { { "memory.stat", "active_file " }, { "memory.stat", "inactive_file " } },
	  { "memory.stat", "shmem_thp " } },
};

static long smaller(long a, long b)
{
	return a < b ? a : b;
}

static long spare_of(long available, long copies)
{
	long spare = (available + copies) / SHARE - copies;

	return available < MIN_AVAILABLE ? smaller(spare, -1) : spare;
}

static long meminfo(const char *key)
{
	return hp_proc_field("/proc/meminfo", key) * 1024;
}

/* With strict overcommit, a copy can also make the program's own allocations fail. */
static long available_on_host(void)
{
	long available = meminfo("MemAvailable:"), uncommitted;

	if (hp_proc_number("/proc/sys/vm/overcommit_memory") != STRICT_OVERCOMMIT)
		return available;
	uncommitted = meminfo("CommitLimit:") - meminfo("Committed_AS:");
	return smaller(available, uncommitted > 0 ? uncommitted : 0);
}

static long read_counter(const struct hp_cgroup *cgroup, const struct counter *counter)
{
	return hp_proc_field(hp_cgroup_file(cgroup, counter->file), counter->key);
}

/* Lowers *@spare to what one level of the cgroup allows. */
static bool apply_limit(const struct hp_cgroup *cgroup, long ours, long share, long *spare)
{
	const struct version *version = &versions[cgroup->version - 1];
	long limit = UNLIMITED, usage, copies, available;

	for (size_t i = 0; i < HP_ARRAY_SIZE(version->limits); i++) {
		long each = read_counter(cgroup, &version->limits[i]);

		/* "max" is no number, and not every level has the files. */
		if (each != -ENODATA && each != -ENOENT)
			limit = smaller(limit, each);
	}
	if (limit < 0 || limit == UNLIMITED)
		return limit >= 0;
	usage = read_counter(cgroup, &version->usage);
	copies = read_counter(cgroup, &version->copies);
	available = limit - usage;
	for (size_t i = 0; i < HP_ARRAY_SIZE(version->droppable); i++) {
		long droppable = read_counter(cgroup, &version->droppable[i]);

		available += droppable > 0 ? droppable : 0;
	}
	/* v1 counts shared memory on small pages too. */
	if (cgroup->version == 1)
		copies = smaller(copies, ours);
	*spare = smaller(*spare, smaller(spare_of(available, copies), limit / share - copies));
	return usage >= 0 && copies >= 0;
}

bool hp_memory_spare(long ours, bool has_large_share, long *bytes)
{
	static struct hp_cgroup cgroup HP_BULK;
	long available = available_on_host(), copies = meminfo("ShmemHugePages:");

	if (available < 0 || copies < 0 || !hp_cgroup_find(&cgroup, "", "memory"))
		return false;
	*bytes = spare_of(available, smaller(copies, ours));
	for (; *cgroup.path; hp_cgroup_go_up(&cgroup))
		if (!apply_limit(&cgroup, ours, has_large_share ? SHARE : SMALL_SHARE, bytes))
			return false;
	return true;
}
