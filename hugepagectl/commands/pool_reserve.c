/* hugepagectl pool reserve: grows the pool and mounts the cache, or prints how. */
#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "hugepagectl/cli/cli.h"
#include "hugepagectl/commands/pool.h"
#include "hugepagectl/commands/pool_request.h"
#include "hugepagectl/host/reservation.h"
#include "hugepagectl/host/text.h"
#include "libhp/cache/cache.h"
#include "libhp/format/format.h"

/* @path as the mount table will show it. Its last component need not exist yet. */
static int resolve(const char *path, char resolved[PATH_MAX])
{
	char for_parent[PATH_MAX], for_name[PATH_MAX];
	size_t len;

	if (realpath(path, resolved))
		return 0;
	snprintf(for_parent, sizeof(for_parent), "%s", path);
	snprintf(for_name, sizeof(for_name), "%s", path);
	if (!*path || !realpath(dirname(for_parent), resolved))
		return cli_error("--mount %s: %s; make its parent directory first", path,
				 strerror(errno));
	len = strcmp(resolved, "/") ? strlen(resolved) : 0;
	snprintf(resolved + len, PATH_MAX - len, "/%s", basename(for_name));
	return 0;
}

static int choose_mount(const struct pool_request *request, const struct hp_record *record,
			char mount[PATH_MAX])
{
	const char *named = request->mount;

	if (!named && !*record->mount)
		named = hp_pool_named_mount();
	if (!named) {
		stpcpy(mount, *record->mount ? record->mount : HP_CACHE_MOUNT);
		return 0;
	}
	if (resolve(named, mount))
		return EXIT_ERROR;
	if (*record->mount && strcmp(record->mount, mount) != 0)
		return cli_error(
			"the cache is at %s already; to move it, run 'hugepagectl pool release' first",
			record->mount);
	return 0;
}

static int check_host(const struct hp_host *host, long nr_more)
{
	if (!host->has_pool)
		return cli_error(
			"this kernel has no pool of 2 MiB pages (CONFIG_HUGETLBFS); use 'hugepagectl run --backend thp,copy'");
	/* The kernel would try, and squeeze out everything else on the way. */
	if (host->available_bytes && nr_more > host->available_bytes / (long)HP_HUGE_SIZE)
		return cli_error(
			"%s more would not fit in the %s of memory that is available; ask for less",
			hp_format_pages(nr_more).text, hp_format_size(host->available_bytes).text);
	return 0;
}

static json_t *fstab_line(const char *mount)
{
	char line[4 * PATH_MAX + 128], *out = stpcpy(line, HP_MOUNT_SOURCE " ");

	for (; *mount; mount++)
		out += sprintf(out, strchr(" \t\n\\", *mount) ? "\\%03o" : "%c", *mount);
	stpcpy(out, " hugetlbfs " HP_MOUNT_OPTIONS ",X-mount.mkdir 0 0");
	return hp_json_name(line);
}

static json_t *permanent_lines(const struct hp_host *host, const char *mount, long nr_total)
{
	/* The sysctl is about the default size, which is not 2 MiB everywhere. */
	bool is_default = host->default_huge_size == HP_HUGE_SIZE;

	return json_pack("[{ss so} {ss so}]", "place",
			 is_default ? "/etc/sysctl.d/50-libhp.conf" : "the kernel command line",
			 "line",
			 is_default ? json_sprintf("vm.nr_hugepages = %ld", nr_total) :
				      json_sprintf("hugepagesz=2M hugepages=%ld", nr_total),
			 "place", "/etc/fstab", "line", fstab_line(mount));
}

static void print_rehearsal(const json_t *report)
{
	json_t *entry;
	size_t index;

	pool_print_steps(json_object_get(report, "steps"));
	puts("\n# To make it permanent, add");
	json_array_foreach(json_object_get(report, "permanent"), index, entry)
		printf("# to %s:\n#   %s\n", cli_string(entry, "place"), cli_string(entry, "line"));
}

static int rehearse(const struct pool_state *state, const struct pool_request *request,
		    const char *mount)
{
	const struct hp_record *record = &state->record;
	long nr_total = record->nr_others + MAX(request->nr_pages, record->nr_pages);
	json_t *steps = cli_must(json_array()), *report;

	if (!hp_reservation_is_mounted(&state->host, mount)) {
		pool_add_step(steps, "mkdir -p ", mount, "");
		pool_add_step(steps,
			      "mount -t hugetlbfs -o " HP_MOUNT_OPTIONS " " HP_MOUNT_SOURCE " ",
			      mount, "");
	}
	if (nr_total > state->host.pool.nr_pages)
		pool_add_resize_step(steps, nr_total);
	report = cli_must(json_pack("{sI so so}", "wanted_pages", (json_int_t)request->nr_pages,
				    "steps", steps, "permanent",
				    permanent_lines(&state->host, mount, nr_total)));
	if (request->as_json)
		cli_print_json(stdout, report);
	else
		print_rehearsal(report);
	json_decref(report);
	return EXIT_FINE;
}

static int change_host(struct pool_state *state, long nr_pages, const char *mount)
{
	int err;

	if (nr_pages > state->record.nr_pages && access(HP_POOL_SYSFS "/nr_hugepages", W_OK))
		return cli_error(
			"cannot grow the pool: %s; from a container, reserve on its host instead",
			strerror(errno));
	err = hp_reservation_mount(&state->host, &state->record, mount);
	if (err == -EPERM)
		return cli_error(
			"cannot mount %s: %s; from a container, reserve on its host and pass the mount in",
			mount, strerror(-err));
	if (err)
		return cli_error("cannot mount %s: %s; name an empty directory with --mount", mount,
				 strerror(-err));
	err = hp_reservation_grow(&state->record, nr_pages);
	if (err)
		return cli_error(
			"cannot grow the pool: %s; 'hugepagectl pool release' undoes the rest",
			strerror(-err));
	return 0;
}

static void print_report(const json_t *report)
{
	printf("Reserved %s, %lld of them just now; the pool has %lld.\nShared images go to ",
	       hp_format_pages(cli_int(report, "reserved_pages")).text,
	       cli_int(report, "added_pages"), cli_int(report, "total_pages"));
	cli_print_name(stdout, cli_string(report, "mount"));
	puts(". Next: hugepagectl run -- COMMAND");
}

static int reserve(struct pool_state *state, const struct pool_request *request, const char *mount)
{
	const struct hp_record *record = &state->record;
	long nr_before = record->nr_pages;
	json_t *report;

	if (change_host(state, request->nr_pages, mount))
		return EXIT_ERROR;
	report = cli_must(json_pack(
		"{sI sI sI sI so}", "wanted_pages", (json_int_t)request->nr_pages, "added_pages",
		(json_int_t)(record->nr_pages - nr_before), "reserved_pages",
		(json_int_t)record->nr_pages, "total_pages",
		(json_int_t)(record->nr_others + record->nr_pages), "mount", hp_json_name(mount)));
	if (request->as_json)
		cli_print_json(stdout, report);
	else
		print_report(report);
	json_decref(report);
	if (record->nr_pages >= request->nr_pages)
		return EXIT_FINE;
	fflush(stdout);
	cli_warn(
		"the kernel gave %ld of %ld pages, since memory is short or fragmented; run 'echo 1 > /proc/sys/vm/compact_memory' and repeat, or reserve at boot (see --dry-run)",
		record->nr_pages, request->nr_pages);
	return EXIT_FINDING;
}

int pool_reserve(int argc, char **argv)
{
	struct pool_request request;
	struct pool_state state;
	char mount[PATH_MAX];
	int status;

	if (pool_request_parse(argc, argv, &request))
		return EXIT_ERROR;
	if (request.help)
		return pool_help();
	if (pool_open(&state, request.sysroot, !request.dry_run))
		return EXIT_ERROR;
	status = check_host(&state.host, request.nr_pages - state.record.nr_pages);
	if (!status)
		status = choose_mount(&request, &state.record, mount);
	if (!status)
		status = (request.dry_run ? rehearse(&state, &request, mount) :
					    reserve(&state, &request, mount));
	pool_close(&state);
	return status;
}
