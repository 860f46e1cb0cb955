/* hugepagectl pool release: gives back what `pool reserve` took. */
#include <getopt.h>
#include <string.h>

#include "hugepagectl/cli/cli.h"
#include "hugepagectl/commands/pool.h"
#include "hugepagectl/host/reservation.h"
#include "hugepagectl/host/text.h"
#include "libhp/format/format.h"

static const struct option options[] = {
	{ "json", no_argument, NULL, 'j' },
	{ "dry-run", no_argument, NULL, 'n' },
	{ "sysroot", required_argument, NULL, 's' },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

static int rehearse(const struct pool_state *state, bool as_json)
{
	const struct hp_record *record = &state->record;
	bool is_mounted = hp_reservation_is_mounted(&state->host, record->mount);
	json_t *steps = cli_must(json_array());
	json_t *report = cli_must(json_pack("{so}", "steps", steps));

	if (is_mounted && record->made_mount)
		pool_add_step(steps, "umount ", record->mount, "");
	else if (is_mounted)
		pool_add_step(steps, "HUGEPAGE_CACHE=", record->mount, " hugepagectl cache prune");
	if (record->made_directory)
		pool_add_step(steps, "rmdir ", record->mount, "");
	if (record->nr_pages)
		pool_add_resize_step(steps, record->nr_others);
	if (as_json)
		cli_print_json(stdout, report);
	else
		pool_print_steps(steps);
	json_decref(report);
	return EXIT_FINE;
}

static void print_report(const json_t *report, bool had_any)
{
	if (!had_any) {
		puts("Nothing is reserved, so there is nothing to give back.");
		return;
	}
	printf("Gave back %s; the pool has %lld.\n",
	       hp_format_pages(cli_int(report, "released_pages")).text,
	       cli_int(report, "total_pages"));
}

static int warn_of_remains(const struct hp_record *record)
{
	if (record->nr_pages)
		cli_warn(
			"%s still in use; end the programs that use them (see 'hugepagectl cache list'), then release again",
			hp_format_pages(record->nr_pages).text);
	else if (*record->mount)
		cli_warn(
			"%s is still in use, and stays mounted; end the programs that use it, then release again",
			record->mount);
	else
		return EXIT_FINE;
	return EXIT_FINDING;
}

static int release(struct pool_state *state, bool as_json)
{
	struct hp_record *record = &state->record;
	bool had_any = record->nr_pages || *record->mount;
	long nr_before = record->nr_pages;
	int err = hp_reservation_release(&state->host, record);
	json_t *report;

	if (err)
		return cli_error(
			"cannot give back the reservation: %s; see the steps with --dry-run",
			strerror(-err));
	report = cli_must(json_pack("{sI sI sI so}", "released_pages",
				    (json_int_t)(nr_before - record->nr_pages), "reserved_pages",
				    (json_int_t)record->nr_pages, "total_pages",
				    (json_int_t)(record->nr_others + record->nr_pages), "mount",
				    *record->mount ? hp_json_name(record->mount) : json_null()));
	if (as_json)
		cli_print_json(stdout, report);
	else
		print_report(report, had_any);
	json_decref(report);
	fflush(stdout);
	return warn_of_remains(record);
}

int pool_release(int argc, char **argv)
{
	bool as_json = false, dry_run = false;
	const char *sysroot = HP_LIVE;
	struct pool_state state;
	int option, status;

	while ((option = getopt_long(argc, argv, "h", options, NULL)) != -1) {
		if (option == 'j')
			as_json = true;
		else if (option == 'n')
			dry_run = true;
		else if (option == 's')
			sysroot = optarg;
		else
			return option == 'h' ? pool_help() : cli_try_help("pool");
	}
	if (optind < argc)
		return cli_error("unexpected '%s'; release gives back all that reserve took",
				 argv[optind]);
	if (pool_open(&state, sysroot, !dry_run))
		return EXIT_ERROR;
	status = dry_run ? rehearse(&state, as_json) : release(&state, as_json);
	pool_close(&state);
	return status;
}
