/* hugepagectl pool: reads the command line, the host and the record, and starts the action. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "hugepagectl/plan/operands.h"
#include "hugepagectl/plan/remedy.h"
#include "hugepagectl/pool/pool.h"
#include "hugepagectl/util/commands.h"
#include "libhp/format/format.h"

/* What reserve is asked for. Exactly one of a size, files and a command is needed. */
struct amount {
	char **operands;
	const char *after_dashes;
	char **files;
	size_t nr_files;
	struct launch launch;
	long nr_processes; /* 0 if it is not given */
};

static bool add_file(const struct cli_option *option, const char *value)
{
	struct amount *amount = option->context;

	amount->files[amount->nr_files++] = (char *)value;
	return true;
}

static bool has_plan_option(const struct amount *amount)
{
	for (enum hp_variable variable = 0; variable < HP_NR_VARIABLES; variable++)
		if (amount->launch.values[variable])
			return true;
	return amount->launch.marked || amount->nr_processes;
}

static int pages_of_size(const char *text, long *nr_pages)
{
	size_t size;

	if (!hp_size_parse(text, &size) || size / HP_HUGE_SIZE >= INT32_MAX)
		return cli_error(
			"'%s' is not a size; write a number and a unit, such as 512M or 1.5G, or use --for FILE",
			text);
	if (size && size < HP_HUGE_SIZE && !text[strspn(text, "0123456789")])
		return cli_error("'%s' has no unit; for %zu pages, write %zuM", text, size,
				 size * (HP_HUGE_SIZE >> 20));
	*nr_pages = (long)(hp_round_up(size, HP_HUGE_SIZE) / HP_HUGE_SIZE);
	return 0;
}

static int pages_of_job(struct amount *amount, struct pool_request *request)
{
	struct plan *plan = &request->plan;
	const char *raise;

	if (launch_load_profile(&amount->launch))
		return EXIT_ERROR;
	if (amount->nr_files ?
		    plan_of_files(&amount->launch, amount->nr_processes, amount->files, plan) :
		    plan_of_command(&amount->launch, amount->nr_processes, amount->operands, plan))
		return EXIT_ERROR;
	request->is_for_job = true;
	request->nr_pages = plan->nr_pages;
	amount->launch.assumes_pool = true;
	launch_settings(&amount->launch, &request->settings);
	if (!plan->nr_pages)
		cli_warn(
			"this needs no pool pages; 'hugepagectl plan' says why%s",
			plan->is_of_files ?
				", and 'pool reserve -- COMMAND' also counts what a program starts or loads later" :
				"");
	if ((raise = remedy_of_cache_max(&request->settings, plan->nr_shared_pages)))
		cli_warn("each user's images are limited to %s; to share them all: %s",
			 hp_format_size(request->settings.cache_max).text, raise);
	return 0;
}

static int count_pages(struct amount *amount, struct pool_request *request)
{
	char **operands = amount->operands;
	const char *size = *operands != amount->after_dashes ? *operands : NULL;

	if (size && operands[1] != amount->after_dashes)
		return cli_error(
			"unexpected '%s'; give one SIZE, --for before each file, or -- before a command",
			operands[1]);
	if (!!size + !!amount->nr_files + !!amount->after_dashes != 1)
		return cli_error("say how much, in one way: SIZE, --for FILE, or -- COMMAND");
	if (!size)
		return pages_of_job(amount, request);
	if (has_plan_option(amount) || request->makes_room)
		return cli_error(
			"--fit, --processes and the options of run go with --for or a command, not with a size");
	return pages_of_size(size, &request->nr_pages);
}

/* The lock comes before reading the host, which another reserve or release may be changing. */
static int read_state(struct pool_request *request, const char *sysroot, bool changes)
{
	int err = changes ? hp_record_lock() : 0;

	if (err)
		return cli_error("cannot keep a record in " HP_RECORD_DIRECTORY
				 ": %s; see the steps with --dry-run",
				 strerror(-err));
	if (hp_host_read(sysroot, &request->host))
		return EXIT_ERROR;
	err = hp_record_read(&request->host, &request->record);
	if (err == -EBADMSG)
		return cli_error(
			"%s" HP_RECORD_FILE
			" is damaged or from a newer release; remove it to forget what was reserved",
			sysroot);
	return err ? cli_error("%s" HP_RECORD_FILE ": %s", sysroot, strerror(-err)) : 0;
}

static int act(const char *action, struct pool_request *request, struct amount *amount,
	       const char *sysroot)
{
	bool shows = !action || !strcmp(action, "show"),
	     reserves = !shows && !strcmp(action, "reserve");
	bool changes = !shows && !request->dry_run;

	if (!shows && !reserves && strcmp(action, "release") != 0)
		return cli_error(
			"'%s' is none of show, reserve and release; try 'hugepagectl pool --help'",
			action);
	if (!reserves && *amount->operands)
		return cli_error("unexpected '%s'; %s", *amount->operands,
				 shows ? "show, reserve or release comes right after 'pool'" :
					 "release gives back all that reserve took");
	if (!reserves &&
	    (request->mount || request->makes_room || amount->nr_files || has_plan_option(amount)))
		return cli_error("an option goes only with reserve; try 'hugepagectl pool --help'");
	if (changes && !hp_sysroot_is_live(sysroot))
		return cli_error("a sysroot cannot be changed; add --dry-run");
	/* Before the command is run, which may take long. */
	if (changes && geteuid() != 0)
		return cli_error(
			"changing the pool needs root: repeat this with sudo, or see the steps with --dry-run");
	if ((reserves && count_pages(amount, request)) || read_state(request, sysroot, changes))
		return EXIT_ERROR;
	request->steps = cli_must(json_array());
	return (shows ? pool_show : reserves ? pool_reserve : pool_release)(request);
}

int cmd_pool(int argc, char **argv)
{
	static struct pool_request request;
	struct amount amount = { .after_dashes = operands_after_dashes(argv),
				 .files = cli_keep(calloc(argc + 1, sizeof(char *))) };
	const char *action = cli_take_action(argv), *sysroot = HP_LIVE;
	const struct cli_option options[] = {
		OPTION_JSON(&request.as_json),
		{ "dry-run", NULL, "reserve, release: print the steps and change nothing",
		  .flag = &request.dry_run },
		{ "sysroot", "DIR", "show, --dry-run: read a saved /proc and /sys",
		  .text = &sysroot },
		{ .help = "Options of reserve:" },
		{ "mount", "DIR", "the cache (default: $HUGETLB_PATH, or " HP_CACHE_MOUNT ")",
		  .text = &request.mount },
		{ "for", "FILE", "as much as 'hugepagectl plan FILE' counts", .take = add_file,
		  .context = &amount },
		{ "fit", NULL, "add more, if other jobs have taken the reserved pages",
		  .flag = &request.makes_room },
		{ "processes", "N", "for N processes at once (default: 1)",
		  .number = &amount.nr_processes, 1, PLAN_MAX_PROCESSES },
		LAUNCH_ROWS(&amount.launch),
		{ 0 }
	};
	const struct cli_command command = {
		"pool show [options]\n"
		"pool reserve [options] SIZE\n"
		"pool reserve [options] --for FILE [--for FILE...]\n"
		"pool reserve [options] -- COMMAND [ARGUMENT...]\n"
		"pool release [options]",
		"show     the pools by size and NUMA node, the cgroup's limit and the mounts\n"
		"reserve  add 2 MiB pages to the pool, and mount a cache that every user can use.\n"
		"         The amount is the total of all calls, so it is safe to repeat. COMMAND\n"
		"         is run once, to learn what it loads\n"
		"release  give back what reserve took, and nothing else",
		options,
		.exit_status = "0 fine, 1 the kernel gave too few pages, the job does not fit, or\n"
			       "pages are still in use, 2 an error."
	};

	cli_parse(&command, argc, argv);
	amount.operands = argv + optind;
	return act(action, &request, &amount, sysroot);
}
