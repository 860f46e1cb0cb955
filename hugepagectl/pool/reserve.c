/* hugepagectl pool reserve: mounts the cache, and grows the pool. */
#include <dirent.h>
#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <unistd.h>

#include "hugepagectl/host/hugetlbfs.h"
#include "hugepagectl/plan/shortfall.h"
#include "hugepagectl/pool/pool.h"
#include "libhp/format/format.h"

#define MOUNT_SOURCE "libhp"
/* The size is no real limit. It makes the kernel count the pages, for the budget. */
#define MOUNT_DATA "pagesize=2M,size=1T,mode=1777"
#define MOUNT_OPTIONS MOUNT_DATA ",nosuid,nodev" /* as mount(8) and fstab spell it */

/* @path as the mount table will show it, or NULL. Its last component need not exist yet. */
static const char *resolve(const char *path)
{
	char real[PATH_MAX];

	if (realpath(path, real))
		return cli_format("%s", real);
	if (!*path || !realpath(dirname(cli_keep(strdup(path))), real))
		return NULL;
	return cli_format("%s/%s", real[1] ? real : "", basename(cli_keep(strdup(path))));
}

static int choose_mount(struct pool_request *request)
{
	const char *recorded = request->record.mount, *named = request->mount;

	if (!named && !*recorded)
		named = hp_hugetlbfs_named_mount();
	request->mount = named	   ? resolve(named) :
			 *recorded ? cli_format("%s", recorded) :
				     HP_CACHE_MOUNT;
	if (!request->mount)
		return cli_error("--mount %s: %s; make its parent directory first", named,
				 strerror(errno));
	if (*recorded && strcmp(recorded, request->mount) != 0)
		return cli_error(
			"the cache is at %s already; to move it, run 'hugepagectl pool release' first",
			recorded);
	return 0;
}

static int check_host(const struct pool_request *request, long nr_more)
{
	long available = request->host.available_bytes;

	if (!request->host.has_pool)
		return cli_error(
			"this kernel has no pool of 2 MiB pages (CONFIG_HUGETLBFS); use 'hugepagectl run --backend thp,copy'");
	/* The kernel would try anyway, and push other programs' memory out to do so. */
	if (available && nr_more > available / (long)HP_HUGE_SIZE)
		return cli_error(
			"%s more would not fit in the %s of memory that is available; ask for less",
			hp_format_pages(nr_more).text, hp_format_size(available).text);
	/* Ask first, so that no mount is left behind where the pool is read-only. */
	if (nr_more > 0 && !request->dry_run && access(HP_POOL_SYSFS "/nr_hugepages", W_OK))
		return cli_error(
			"cannot grow the pool: %s; from a container, reserve on its host instead",
			strerror(errno));
	return 0;
}

static int check_empty(const char *directory)
{
	DIR *entries = opendir(directory);
	const struct dirent *entry;
	int err = 0;

	if (!entries)
		return -errno;
	while (!err && (entry = readdir(entries)))
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			err = -ENOTEMPTY;
	closedir(entries);
	return err;
}

/* Never hides files. A mount that cannot be recorded is undone, since release would not find it. */
static int mount_cache(struct pool_request *request)
{
	const char *directory = request->mount, *word = cli_quote(directory);
	struct hp_record *record = &request->record;
	bool is_new;
	int err;

	snprintf(record->mount, sizeof(record->mount), "%s", directory);
	if (pool_is_mounted(&request->host, directory))
		return request->dry_run ? 0 : hp_record_write(record);
	pool_step(request, cli_format("mkdir -p %s", word));
	if (!pool_step(request,
		       cli_format("mount -t hugetlbfs -o " MOUNT_OPTIONS " " MOUNT_SOURCE " %s",
				  word)))
		return 0;
	is_new = !mkdir(directory, 0755);
	err = is_new ? 0 : errno == EEXIST ? check_empty(directory) : -errno;
	if (!err && mount(MOUNT_SOURCE, directory, "hugetlbfs", MS_NOSUID | MS_NODEV, MOUNT_DATA))
		err = -errno;
	record->made_mount = true;
	record->made_directory |= is_new;
	if (!err && (err = hp_record_write(record)))
		umount2(directory, UMOUNT_NOFOLLOW);
	if (err && is_new)
		rmdir(directory);
	return err;
}

static int grow(struct hp_record *record, long nr_pages)
{
	long nodes[HP_MAX_NODES], before[HP_MAX_NODES];
	size_t nr_nodes = hp_pool_nodes(HP_LIVE, nodes);
	int err, write_err;

	for (size_t i = 0; i < nr_nodes; i++)
		before[i] = pool_read(hp_pool_of_node(HP_LIVE, nodes[i], HP_HUGE_SIZE)).nr_pages;
	/*
	 * Write the record first. If we are killed in between, hp_record_read() corrects a number
	 * that is too high, but pages that are not in the record would never be given back.
	 */
	record->nr_pages = nr_pages;
	err = hp_record_write(record);
	if (!err)
		err = pool_resize(HP_POOL_SYSFS, record->nr_others + nr_pages);
	record->nr_pages = MAX(pool_read(HP_POOL_SYSFS).nr_pages - record->nr_others, 0);
	for (size_t i = 0; i < nr_nodes && nodes[i] < HP_MAX_NODES; i++) {
		long after = pool_read(hp_pool_of_node(HP_LIVE, nodes[i], HP_HUGE_SIZE)).nr_pages;

		record->node_pages[nodes[i]] += MAX(after - before[i], 0);
	}
	write_err = hp_record_write(record);
	return err ? err : write_err;
}

static const char *fstab_line(const char *mount)
{
	char *path = cli_keep(calloc(4, strlen(mount) + 1)), *out = path;

	for (; *mount; mount++)
		out += sprintf(out, strchr(" \t\n\\", *mount) ? "\\%03o" : "%c", *mount);
	/* Not escaped for a terminal, which would spoil fstab's own backslashes. */
	return cli_keep(hp_utf8_name(cli_format(
		MOUNT_SOURCE " %s hugetlbfs " MOUNT_OPTIONS ",X-mount.mkdir 0 0", path)));
}

static int print_dry_run(const struct pool_request *request, long nr_total)
{
	/* The sysctl is about the default size, which is not 2 MiB everywhere. */
	bool is_default = request->host.default_huge_size == HP_HUGE_SIZE;
	const char *place = is_default ? "/etc/sysctl.d/50-libhp.conf" : "the kernel command line";
	const char *line = cli_format(
		is_default ? "vm.nr_hugepages = %ld" : "hugepagesz=2M hugepages=%ld", nr_total);

	if (request->as_json) {
		cli_print_json(stdout,
			       json_pack("{sI sO s[{ss ss} {ss ss}]}", "wanted_pages",
					 (json_int_t)request->nr_pages, "steps", request->steps,
					 "permanent", "place", place, "line", line, "place",
					 "/etc/fstab", "line", fstab_line(request->mount)));
	} else {
		pool_print_steps(request);
		printf("\n# To make it permanent, add\n# to %s:\n#   %s\n# to /etc/fstab:\n#   %s\n",
		       place, line, fstab_line(request->mount));
	}
	return EXIT_FINE;
}

static void print_reserved(const struct pool_request *request, long nr_added)
{
	const struct hp_record *record = &request->record;
	long nr_total = record->nr_others + record->nr_pages;

	if (request->as_json)
		cli_print_json(stdout, json_pack("{sI sI sI sI so}", "wanted_pages",
						 (json_int_t)request->nr_pages, "added_pages",
						 (json_int_t)nr_added, "reserved_pages",
						 (json_int_t)record->nr_pages, "total_pages",
						 (json_int_t)nr_total, "mount",
						 hp_json_name(record->mount)));
	else
		printf("Reserved %s, %ld of them just now; the pool has %ld.\nShared images go to %s.\n",
		       hp_format_pages(record->nr_pages).text, nr_added, nr_total,
		       cli_name(record->mount));
	fflush(stdout);
}

static int check_result(struct pool_request *request)
{
	struct shortfall shortfall = { 0 };

	if (request->record.nr_pages < request->nr_pages) {
		cli_warn(
			"the kernel gave %ld of %ld pages, since memory is short or fragmented; run 'echo 1 > /proc/sys/vm/compact_memory' and repeat, or reserve at boot (see --dry-run)",
			request->record.nr_pages, request->nr_pages);
		return EXIT_FINDING;
	}
	/* Other jobs may hold the pages, so a large enough reservation is no proof of room. */
	if (request->is_for_job && !hp_host_read(HP_LIVE, &request->host))
		shortfall = shortfall_measure(&request->host, &request->settings, &request->plan);
	if (shortfall.nr_missing) {
		cli_warn("the job does not fit: it needs %s, and only %ld %s free for it; %s",
			 hp_format_pages(request->plan.nr_pages).text, shortfall.nr_usable,
			 shortfall.nr_usable == 1 ? "is" : "are",
			 shortfall.prunable ? shortfall.prunable : "other programs use the rest");
		cli_warn("repeat this with --fit, or run: %s%s", cli_sudo(),
			 shortfall_command(&shortfall));
		return EXIT_FINDING;
	}
	if (!request->as_json)
		puts("Next: hugepagectl run -- COMMAND");
	return EXIT_FINE;
}

int pool_reserve(struct pool_request *request)
{
	struct hp_record *record = &request->record;
	long nr_before = record->nr_pages, nr_total;
	int err;

	if (request->makes_room) {
		struct shortfall shortfall =
			shortfall_measure(&request->host, &request->settings, &request->plan);

		request->nr_pages = MAX(request->nr_pages, shortfall.nr_to_reserve);
	}
	nr_total = record->nr_others + MAX(request->nr_pages, nr_before);
	if (check_host(request, request->nr_pages - nr_before) || choose_mount(request))
		return EXIT_ERROR;
	if ((err = mount_cache(request)))
		return cli_error(
			"cannot mount %s: %s; %s", request->mount, strerror(-err),
			err == -EPERM ?
				"from a container, reserve on its host and pass the mount in" :
				"name an empty directory with --mount");
	if (request->nr_pages > nr_before &&
	    pool_step(request, cli_format(POOL_RESIZE_COMMAND, nr_total)) &&
	    (err = grow(record, request->nr_pages)))
		return cli_error(
			"cannot grow the pool: %s; 'hugepagectl pool release' undoes the rest",
			strerror(-err));
	if (request->dry_run)
		return print_dry_run(request, nr_total);
	if ((err = hp_record_write_budget(record)))
		cli_warn("cannot write %s/" HP_BUDGET_FILE
			 ": %s; without it, 'hugepagectl enable' uses no pool",
			 record->mount, strerror(-err));
	print_reserved(request, record->nr_pages - nr_before);
	return check_result(request);
}
