/* hugepagectl attach: put the code of a running process on huge pages. */
#include "hugepagectl/attach/attach.h"
#include "hugepagectl/spawn/launch.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/commands.h"
#include "libhp/format/format.h"

static const char risks[] =
	"\nthp cannot take all of this code. Two other backends can, but they pause the process:\n"
	"  --backend shm   takes as much memory as the code, and needs MADV_COLLAPSE.\n"
	"  --backend pool  needs pool pages. If the program later calls mprotect(), munmap() or\n"
	"                  madvise() on a part of its own code, as live patching does, the call\n"
	"                  can fail. If it writes there while no pool page is free, it crashes.\n"
	"With both, some debugging tools need 'hugepagectl detach'.\n";

static const char *backend_of(const struct hp_remap_outcome *outcome)
{
	if (!outcome->huge_bytes)
		return hp_backend_name(HP_SMALL);
	return outcome->backend == HP_SMALL ? "kernel" : hp_backend_name(outcome->backend);
}

static bool is_shared(const struct hp_remap_outcome *outcome)
{
	return outcome->huge_bytes && hp_backend_has_images(outcome->backend) && outcome->shared;
}

static void add_row(struct table *table, const char *name, const struct change *change)
{
	const struct hp_remap_outcome *outcome = &change->outcome;
	bool has_image = outcome->huge_bytes && hp_backend_has_images(outcome->backend);
	const char *sharing = is_shared(outcome) ? " shared" : " private";

	table_row(table, name, "%zu\t%s\t%s\t%s%s\t", outcome->huge_bytes / HP_HUGE_SIZE,
		  hp_format_size(change->size).text, hp_kind_name(change->kind),
		  backend_of(outcome), has_image ? sharing : "");
}

static json_t *describe_change(const struct change *change)
{
	return json_pack("{so ss sI sI ss sb}", "path", hp_json_name(change->path), "kind",
			 hp_kind_name(change->kind), "size", (json_int_t)change->size, "huge_bytes",
			 (json_int_t)change->outcome.huge_bytes, "backend",
			 backend_of(&change->outcome), "shared", is_shared(&change->outcome));
}

/* The remedies for thp are for the next start, so the other backends are offered instead. */
static void print_summary(const struct change_request *request, const struct hp_settings *settings)
{
	for (enum hp_reason reason = HP_OK + 1; reason < HP_NR_REASONS; reason++) {
		const char *remedy = HP_REASON_BIT(reason) & HP_THP_REASONS ?
					     "" :
					     hp_reason_remedy_under(settings, reason);

		if (request->reasons & HP_REASON_BIT(reason))
			printf("%s: %s%s%s\n", hp_reason_name(reason), hp_reason_text(reason),
			       *remedy ? ". Remedy: " : "", remedy);
	}
	if (request->huge_bytes)
		printf("%s on huge pages.\n", hp_format_size(request->huge_bytes).text);
	else if (request->reasons)
		puts("Nothing is on huge pages.");
	else
		puts("Nothing is on huge pages: no selected file has a whole 2 MiB page of code.");
	if (request->reasons & HP_THP_REASONS && settings->nr_backends == 1)
		fputs(risks, stdout);
}

/* Only an option can ask for a backend with risks, and not a variable that was meant for `run`. */
static int make_settings(struct launch *launch, struct hp_settings *settings)
{
	if (!launch->values[HP_VAR_BACKEND])
		launch->values[HP_VAR_BACKEND] = "thp";
	if (launch_load_profile(launch))
		return EXIT_ERROR;
	launch_settings(launch, settings);
	settings->always_copies = true;
	if (hp_settings_use(settings, HP_COPY))
		return cli_error(
			"attach has no copy backend; use --backend shm, or without MADV_COLLAPSE --backend pool");
	if (settings->kinds & 1U << HP_DATA)
		return cli_error(
			"the data of a running process cannot move; --segments takes code,rodata");
	return 0;
}

int cmd_attach(int argc, char **argv)
{
	struct change_request request = { .change = attach_process,
					  .heading = "HUGE PAGES\tSEGMENT\tKIND\tBACKEND\tFILE",
					  .add_row = add_row,
					  .describe = describe_change };
	struct launch launch = { 0 };
	const struct cli_option options[] = { CHANGE_ROWS(&request),
					      LAUNCH_SELECTION_ROWS(&launch, "code,rodata",
								    "thp,shm,pool (default: thp)"),
					      { 0 } };
	const struct cli_command command = {
		"attach [options] PID",
		"Put the code of a running process on huge pages. The default backend, thp, does not\n"
		"stop the process. shm and pool pause it for a few ms: see hugepagectl(1).",
		options,
		.exit_status =
			"0 fine, 1 no code was taken or a descendant was left out, 2 an error."
	};

	cli_parse(&command, argc, argv);
	if (make_settings(&launch, &request.settings) ||
	    change_run(&request, "attach", argv + optind))
		return EXIT_ERROR;
	if (!request.json)
		print_summary(&request, &request.settings);
	return request.has_success && !request.has_refused_descendant ? EXIT_FINE : EXIT_FINDING;
}
