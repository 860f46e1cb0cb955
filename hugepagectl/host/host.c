#include "hugepagectl/host/host.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "hugepagectl/util/cli.h"
#include "libhp/base/span.h"
#include "libhp/memory/thp.h"

/* A line such as "MemAvailable:  123 kB", in bytes; 0 when it is missing. */
static long size_field(const char *root, const char *path, const char *key)
{
	char text[32];
	long bytes;

	hp_sysroot_field(root, path, key, text, sizeof(text));
	return __builtin_mul_overflow(strtol(text, NULL, 10), 1024, &bytes) ? 0 : bytes;
}

/* The word in brackets, from a file such as "always [madvise] never". */
static void read_choice(const char *root, const char *path, char choice[16])
{
	char line[128];
	const char *open;

	hp_sysroot_field(root, path, "", line, sizeof(line));
	open = strchr(line, '[');
	if (!open || sscanf(open, "[%15[^]]", choice) != 1)
		*choice = '\0';
}

static void read_thp(struct hp_host *host)
{
	long page_size = hp_sysroot_number(host->root, HP_THP_SYSFS "/hpage_pmd_size");

	host->thp.page_size = page_size > 0 ? page_size : 0;
	read_choice(host->root, HP_THP_SYSFS "/defrag", host->thp.defrag);
	/* Since Linux 6.8 each size has a switch of its own, which may defer to the main one. */
	host->thp.file = HP_THP_SYSFS "/hugepages-2048kB/enabled";
	read_choice(host->root, host->thp.file, host->thp.enabled);
	if (*host->thp.enabled && strcmp(host->thp.enabled, "inherit") != 0)
		return;
	host->thp.file = HP_THP_SYSFS "/enabled";
	read_choice(host->root, host->thp.file, host->thp.enabled);
}

static void read_from_live_system(struct hp_host *host)
{
	struct utsname names;
	char libc[32];

	uname(&names);
	snprintf(host->name, sizeof(host->name), "%s", names.nodename);
	snprintf(host->kernel, sizeof(host->kernel), "%s", names.release);
	snprintf(host->machine, sizeof(host->machine), "%s", names.machine);
	host->base_page_size = sysconf(_SC_PAGESIZE);
	if (confstr(_CS_GNU_LIBC_VERSION, libc, sizeof(libc)))
		sscanf(libc, "glibc %15s", host->glibc);
}

static void read_from_sysroot(struct hp_host *host)
{
	const char *root = host->root;

	hp_sysroot_field(root, "/proc/sys/kernel/hostname", "", host->name, sizeof(host->name));
	hp_sysroot_field(root, "/proc/sys/kernel/osrelease", "", host->kernel,
			 sizeof(host->kernel));
	hp_sysroot_field(root, "/proc/sys/kernel/arch", "", host->machine, sizeof(host->machine));
	host->base_page_size = size_field(root, "/proc/self/smaps", "KernelPageSize:");
}

static void read_mounts_and_cgroup(struct hp_host *host)
{
	FILE *file;

	/* A sysroot need not have a mount table. */
	hp_mounts_read(host->root, &host->mounts);
	for (size_t i = 0; i < host->mounts.count; i++)
		if (!host->mounts.list[i].page_size)
			host->mounts.list[i].page_size = host->default_huge_size;
	file = hp_sysroot_open(host->root, "/proc/self/cgroup");
	hp_cgroup_read(host->root, file, &host->mounts, &host->cgroup);
	if (file)
		fclose(file);
}

int hp_host_read(const char *root, struct hp_host *host)
{
	/* systemd's ProcSubset=pid hides meminfo, and we can do without it. */
	FILE *probe = hp_sysroot_open(root, hp_sysroot_is_live(root) ? "/proc/self/status" :
								       "/proc/meminfo");

	if (!probe)
		return -errno;
	fclose(probe);
	*host = (struct hp_host){ .root = root };
	if (hp_sysroot_is_live(root))
		read_from_live_system(host);
	else
		read_from_sysroot(host);
	host->default_huge_size = size_field(root, "/proc/meminfo", "Hugepagesize:");
	host->available_bytes = size_field(root, "/proc/meminfo", "MemAvailable:");
	read_thp(host);
	host->has_pool = !hp_pool_read(root, HP_HUGE_SIZE, HP_ALL_NODES, &host->pool);
	hp_sysroot_field(root, "/proc/self/status", "Mems_allowed_list:", host->allowed_nodes,
			 sizeof(host->allowed_nodes));
	read_mounts_and_cgroup(host);
	return 0;
}

int hp_host_open(const char *sysroot, struct hp_host *host)
{
	int err = hp_host_read(sysroot, host);

	if (!err)
		return 0;
	if (hp_sysroot_is_live(sysroot))
		return cli_error("/proc/self: %s; mount /proc", strerror(-err));
	return cli_error("%s/proc/meminfo: %s; --sysroot takes a directory with proc and sys in it",
			 sysroot, strerror(-err));
}

void hp_host_free(struct hp_host *host)
{
	hp_mounts_free(&host->mounts);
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
