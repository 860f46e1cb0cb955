#include "hugepagectl/pool/change.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "hugepagectl/host/hugetlbfs.h"
#include "hugepagectl/plan/shortfall.h"
#include "hugepagectl/pool/reservation.h"
#include "hugepagectl/util/cli.h"
#include "libhp/cache/cache.h"
#include "libhp/format/format.h"

/* A line for a file of settings, which repeats the reservation at each boot. */
struct boot_line {
	const char *place;
	char text[4 * PATH_MAX + 128]; /* fstab may need four bytes for one of a path */
};

static json_t *describe_steps(const struct hp_steps *steps)
{
	json_t *list = cli_must(json_array());
	struct hp_script script;

	hp_script_make(steps, &script);
	for (size_t i = 0; i < script.count; i++)
		json_array_append_new(list, cli_must(hp_json_name(script.commands[i])));
	hp_script_free(&script);
	return list;
}

static void print_steps(const struct hp_steps *steps)
{
	struct hp_script script;

	hp_script_make(steps, &script);
	puts(script.count ? "# The steps, as root:" : "# There is nothing to do.");
	for (size_t i = 0; i < script.count; i++)
		cli_print_command(stdout, script.commands[i]);
	hp_script_free(&script);
}

static void make_pool_line(const struct hp_host *host, long nr_pages, struct boot_line *line)
{
	/* The sysctl is about the default size, which is not 2 MiB everywhere. */
	bool is_default = host->default_huge_size == HP_HUGE_SIZE;

	line->place = is_default ? "/etc/sysctl.d/50-libhp.conf" : "the kernel command line";
	sprintf(line->text, is_default ? "vm.nr_hugepages = %ld" : "hugepagesz=2M hugepages=%ld",
		nr_pages);
}

static void make_mount_line(const char *mount, struct boot_line *line)
{
	char *out = stpcpy(line->text, HP_MOUNT_SOURCE " ");

	line->place = "/etc/fstab";
	for (; *mount; mount++)
		out += sprintf(out, strchr(" \t\n\\", *mount) ? "\\%03o" : "%c", *mount);
	stpcpy(out, " hugetlbfs " HP_MOUNT_OPTIONS ",X-mount.mkdir 0 0");
}

static json_t *describe_boot_line(const struct boot_line *line)
{
	return json_pack("{ss so}", "place", line->place, "line", hp_json_name(line->text));
}

static void print_boot_line(const struct boot_line *line)
{
	/* Not escaped for a terminal, which would spoil fstab's own backslashes. */
	char *text = cli_must(hp_utf8_name(line->text));

	printf("# to %s:\n#   %s\n", line->place, text);
	free(text);
}

static void print_reserve_dry_run(const struct pool_request *request, const struct hp_host *host,
				  const struct hp_steps *steps)
{
	struct boot_line pool, mount;

	make_pool_line(host, steps->nr_pool_pages, &pool);
	make_mount_line(steps->directory, &mount);
	if (request->as_json) {
		cli_print_json(stdout,
			       json_pack("{sI so s[oo]}", "wanted_pages",
					 (json_int_t)request->nr_pages, "steps",
					 describe_steps(steps), "permanent",
					 describe_boot_line(&pool), describe_boot_line(&mount)));
		return;
	}
	print_steps(steps);
	puts("\n# To make it permanent, add");
	print_boot_line(&pool);
	print_boot_line(&mount);
}

static int choose_mount(const struct pool_request *request, const struct hp_record *record,
			char mount[PATH_MAX])
{
	const char *named = request->mount;
	int err;

	if (!named && !*record->mount)
		named = hp_hugetlbfs_named_mount();
	if (!named) {
		stpcpy(mount, *record->mount ? record->mount : HP_CACHE_MOUNT);
		return 0;
	}
	err = hp_mount_resolve(named, mount);
	if (err)
		return cli_error("--mount %s: %s; make its parent directory first", named,
				 strerror(-err));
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
	/* The kernel would try anyway, and push other programs' memory out to do so. */
	if (host->available_bytes && nr_more > host->available_bytes / (long)HP_HUGE_SIZE)
		return cli_error(
			"%s more would not fit in the %s of memory that is available; ask for less",
			hp_format_pages(nr_more).text, hp_format_size(host->available_bytes).text);
	return 0;
}

static int explain_failure(const struct hp_steps *steps, enum hp_step_type failed, int err)
{
	if (failed == HP_STEP_GROW)
		return cli_error(
			"cannot grow the pool: %s; 'hugepagectl pool release' undoes the rest",
			strerror(-err));
	if (err == -EPERM)
		return cli_error(
			"cannot mount %s: %s; from a container, reserve on its host and pass the mount in",
			steps->directory, strerror(-err));
	return cli_error("cannot mount %s: %s; name an empty directory with --mount",
			 steps->directory, strerror(-err));
}

static int reserve(const struct hp_steps *steps, struct hp_record *record)
{
	enum hp_step_type failed;
	int err;

	/* Ask first, so that no mount is left behind where the pool is read-only. */
	if (hp_steps_have(steps, HP_STEP_GROW) && access(HP_POOL_SYSFS "/nr_hugepages", W_OK))
		return cli_error(
			"cannot grow the pool: %s; from a container, reserve on its host instead",
			strerror(errno));
	err = hp_reservation_reserve(steps, record, &failed);
	if (err)
		return explain_failure(steps, failed, err);
	err = hp_record_write_budget(record);
	if (err)
		cli_warn("cannot write %s/" HP_BUDGET_FILE
			 ": %s; without it, 'hugepagectl enable' uses no pool",
			 record->mount, strerror(-err));
	return 0;
}

static void print_reserved(const struct pool_request *request, const struct hp_record *record,
			   long nr_added)
{
	long nr_total = record->nr_others + record->nr_pages;

	if (request->as_json) {
		cli_print_json(stdout, json_pack("{sI sI sI sI so}", "wanted_pages",
						 (json_int_t)request->nr_pages, "added_pages",
						 (json_int_t)nr_added, "reserved_pages",
						 (json_int_t)record->nr_pages, "total_pages",
						 (json_int_t)nr_total, "mount",
						 hp_json_name(record->mount)));
		return;
	}
	printf("Reserved %s, %ld of them just now; the pool has %ld.\nShared images go to ",
	       hp_format_pages(record->nr_pages).text, nr_added, nr_total);
	cli_print_name(stdout, record->mount);
	puts(".");
}

static int warn_of_few_pages(const struct hp_record *record, long nr_wanted)
{
	if (record->nr_pages >= nr_wanted)
		return EXIT_FINE;
	fflush(stdout);
	cli_warn(
		"the kernel gave %ld of %ld pages, since memory is short or fragmented; run 'echo 1 > /proc/sys/vm/compact_memory' and repeat, or reserve at boot (see --dry-run)",
		record->nr_pages, nr_wanted);
	return EXIT_FINDING;
}

/* Other jobs may hold the pages, so a large enough reservation is no proof of room. */
static int warn_of_no_room(const struct pool_request *request)
{
	struct shortfall shortfall;
	struct hp_host host;
	char *owners, *command;

	if (!request->is_for_job || hp_host_read(HP_LIVE, &host))
		return EXIT_FINE;
	shortfall = shortfall_measure(&host, &request->settings, &request->plan);
	hp_host_free(&host);
	if (!shortfall.nr_missing)
		return EXIT_FINE;
	owners = shortfall_name_owners(&shortfall);
	command = shortfall_command(&shortfall);
	fflush(stdout);
	cli_warn("the job does not fit: it needs %s, and only %ld %s free for it; %s",
		 hp_format_pages(request->plan.nr_pages).text, shortfall.nr_usable,
		 shortfall.nr_usable == 1 ? "is" : "are",
		 shortfall_calls_for_prune(&shortfall) ? owners : "other programs use the rest");
	cli_warn("repeat this with --fit, or run: %s%s", cli_sudo(), command);
	free(command);
	free(owners);
	return EXIT_FINDING;
}

static long count_wanted(const struct pool_request *request, const struct hp_host *host)
{
	long nr_to_fit =
		request->makes_room ?
			shortfall_measure(host, &request->settings, &request->plan).nr_to_reserve :
			0;

	return nr_to_fit > request->nr_pages ? nr_to_fit : request->nr_pages;
}

int pool_reserve(const struct pool_request *asked, const struct hp_host *host,
		 struct hp_record *record)
{
	struct pool_request request = *asked;
	long nr_before = record->nr_pages;
	struct hp_steps steps;
	char mount[PATH_MAX];

	request.nr_pages = count_wanted(asked, host);
	if (check_host(host, request.nr_pages - nr_before) || choose_mount(&request, record, mount))
		return EXIT_ERROR;
	hp_steps_to_reserve(host, record, request.nr_pages, mount, &steps);
	if (request.dry_run) {
		print_reserve_dry_run(&request, host, &steps);
		return EXIT_FINE;
	}
	if (reserve(&steps, record))
		return EXIT_ERROR;
	print_reserved(&request, record, record->nr_pages - nr_before);
	if (warn_of_few_pages(record, request.nr_pages) || warn_of_no_room(&request))
		return EXIT_FINDING;
	if (!request.as_json)
		puts("Next: hugepagectl run -- COMMAND");
	return EXIT_FINE;
}

static void print_released(const struct hp_record *before, const struct hp_record *after,
			   bool as_json)
{
	long nr_released = before->nr_pages - after->nr_pages;
	long nr_total = after->nr_others + after->nr_pages;

	if (as_json)
		cli_print_json(stdout,
			       json_pack("{sI sI sI so}", "released_pages", (json_int_t)nr_released,
					 "reserved_pages", (json_int_t)after->nr_pages,
					 "total_pages", (json_int_t)nr_total, "mount",
					 *after->mount ? hp_json_name(after->mount) : json_null()));
	else if (before->nr_pages || *before->mount)
		printf("Gave back %s; the pool has %ld.\n", hp_format_pages(nr_released).text,
		       nr_total);
	else
		puts("Nothing is reserved, so there is nothing to give back.");
}

static int warn_of_remains(const struct hp_record *record)
{
	if (record->nr_pages && !*record->mount)
		cli_warn(
			"%s still in use, and not by shared images; end the programs that hold private copies (see 'hugepagectl status --all') or that took free pages, as PostgreSQL does, then release again",
			hp_format_pages(record->nr_pages).text);
	else if (record->nr_pages)
		cli_warn(
			"%s still in use; end the programs that use them (see 'hugepagectl status --all'), then release again",
			hp_format_pages(record->nr_pages).text);
	else if (*record->mount)
		cli_warn(
			"%s is still in use, and stays mounted; end the programs that use it, then release again",
			record->mount);
	else
		return EXIT_FINE;
	return EXIT_FINDING;
}

int pool_release(const struct pool_request *request, const struct hp_host *host,
		 struct hp_record *record)
{
	const struct hp_record before = *record;
	struct hp_steps steps;
	int err;

	hp_steps_to_release(host, record, &steps);
	if (request->dry_run) {
		if (request->as_json)
			cli_print_json(stdout, json_pack("{so}", "steps", describe_steps(&steps)));
		else
			print_steps(&steps);
		return EXIT_FINE;
	}
	err = hp_reservation_release(&steps, record);
	if (err)
		return cli_error(
			"cannot give back the reservation: %s; see the steps with --dry-run",
			strerror(-err));
	print_released(&before, record, request->as_json);
	fflush(stdout);
	return warn_of_remains(record);
}
