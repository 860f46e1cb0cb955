#include "hugepagectl/host/host.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "hugepagectl/util/cli.h"
#include "libhp/base/proc.h"
#include "libhp/memory/cgroup.h"

/* cgroup v1 shows "no limit" as LONG_MAX, rounded down to some page size. */
#define UNLIMITED_FROM (LONG_MAX / 2)

/* A line such as "MemAvailable:  123 kB", in bytes; 0 when it is missing. */
static long size_field(const char *root, const char *path, const char *key)
{
	long kib = hp_proc_field(cli_format("%s%s", root, path), key), bytes;

	return kib < 0 || __builtin_mul_overflow(kib, 1024, &bytes) ? 0 : bytes;
}

long hp_limit_pages_left(struct hp_limit limit)
{
	return limit.file ? (limit.bytes - limit.used_bytes) / (long)HP_HUGE_SIZE : LONG_MAX;
}

/* Also lowers *@lowest to it. */
static struct hp_limit read_limit(const struct hp_cgroup *cgroup, const char *name,
				  struct hp_limit *lowest)
{
	struct hp_limit limit = { .bytes = hp_proc_number(hp_cgroup_file(cgroup, name)) };

	if (limit.bytes >= 0 && limit.bytes < UNLIMITED_FROM)
		limit.file = cli_format("%s/%s", cgroup->path, name);
	if (limit.file && (!lowest->file || limit.bytes < lowest->bytes))
		*lowest = limit;
	return limit;
}

/* Each version limits pages that are touched, and pages that are reserved. */
static void read_pool_limit(struct hp_host *host, const struct hp_cgroup *cgroup,
			    const char *prefix)
{
	bool is_v1 = cgroup->version == 1;
	const char *name = cli_format("%s.%s", prefix, is_v1 ? "limit_in_bytes" : "max");
	const char *usage = cli_format("%s.%s", prefix, is_v1 ? "usage_in_bytes" : "current");
	struct hp_limit limit = read_limit(cgroup, name, &host->lowest_limit);
	long used = hp_proc_number(hp_cgroup_file(cgroup, usage));

	limit.used_bytes = used > 0 ? used : 0;
	if (hp_limit_pages_left(limit) < hp_limit_pages_left(host->pool_limit))
		host->pool_limit = limit;
}

static void read_limits(struct hp_host *host)
{
	struct hp_cgroup cgroup;

	for (hp_cgroup_find(&cgroup, host->root, "hugetlb"); *cgroup.path;
	     hp_cgroup_go_up(&cgroup)) {
		read_pool_limit(host, &cgroup, "hugetlb.2MB");
		read_pool_limit(host, &cgroup, "hugetlb.2MB.rsvd");
		if (cgroup.charges_pool)
			read_limit(&cgroup, "memory.max", &host->memory_limit);
	}
}

int hp_host_read(const char *root, struct hp_host *host)
{
	bool is_live = hp_sysroot_is_live(root);

	*host = (struct hp_host){ .root = root };
	/* systemd's ProcSubset=pid hides meminfo, and we can do without it. */
	if (is_live && access("/proc/self/status", R_OK))
		return cli_error("/proc/self: %s; mount /proc", strerror(errno));
	if (!is_live && access(cli_format("%s/proc/meminfo", root), R_OK))
		return cli_error(
			"%s/proc/meminfo: %s; --sysroot takes a directory with proc and sys in it",
			root, strerror(errno));
	host->base_page_size =
		is_live ? getpagesize() : size_field(root, "/proc/self/smaps", "KernelPageSize:");
	host->default_huge_size = size_field(root, "/proc/meminfo", "Hugepagesize:");
	host->available_bytes = size_field(root, "/proc/meminfo", "MemAvailable:");
	host->thp = hp_thp_read_switches(cli_format("%s" HP_THP_SYSFS, root));
	host->has_pool = hp_pool_read(cli_format("%s" HP_POOL_SYSFS, root), &host->pool);
	host->mounts = hp_mounts_read(cli_format("%s/proc/self/mountinfo", root));
	for (size_t i = 0; i < host->mounts.count; i++)
		if (!host->mounts.list[i].page_size)
			host->mounts.list[i].page_size = host->default_huge_size;
	read_limits(host);
	return 0;
}

const char *hp_host_choice(const struct hp_host *host, const char *file)
{
	char line[128], choice[16] = "";

	hp_sysroot_field(host->root, cli_format(HP_THP_SYSFS "%s", file), "", line, sizeof(line));
	sscanf(strchrnul(line, '['), "[%15[^]]", choice);
	return cli_format("%s", choice);
}

bool hp_list_has(const char *list, long number)
{
	char *end;

	if (!*list)
		return true;
	do {
		long first = strtol(list, &end, 10);
		long last = *end == '-' ? strtol(end + 1, &end, 10) : first;

		if (first <= number && number <= last)
			return true;
		list = end + 1;
	} while (*end == ',');
	return false;
}
