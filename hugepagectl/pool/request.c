#include "hugepagectl/pool/request.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hugepagectl/host/sysroot.h"
#include "hugepagectl/plan/plan.h"
#include "hugepagectl/plan/remedy.h"
#include "hugepagectl/spawn/launch.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/span.h"
#include "libhp/format/format.h"

#define MAX_PROCESSES 1000000
#define OPERAND 1 /* what getopt returns for one, when its options start with a dash */

/* Exactly one of size, files and command is needed. */
struct amount {
	const char *size;
	char **files;
	size_t nr_files;
	char **command;
	struct launch launch;
	long nr_processes;
	bool has_plan_option;
};

static const struct option show_options[] = {
	{ "json", no_argument, NULL, 'j' },
	{ "sysroot", required_argument, NULL, 's' },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

static const struct option release_options[] = {
	{ "json", no_argument, NULL, 'j' },
	{ "dry-run", no_argument, NULL, 'n' },
	{ "sysroot", required_argument, NULL, 's' },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

static const struct option reserve_options[] = {
	{ "for", required_argument, NULL, 'f' },
	{ "processes", required_argument, NULL, 'p' },
	{ "fit", no_argument, NULL, 'F' },
	{ "mount", required_argument, NULL, 'm' },
	{ "dry-run", no_argument, NULL, 'n' },
	{ "sysroot", required_argument, NULL, 's' },
	{ "json", no_argument, NULL, 'j' },
	{ "help", no_argument, NULL, 'h' },
	LAUNCH_OPTIONS,
	{ 0 },
};

static bool take_amount_option(struct amount *amount, int option)
{
	if (option == 'f') {
		amount->files[amount->nr_files++] = optarg;
		return true;
	}
	if (option == OPERAND && (amount->size || amount->nr_files)) {
		cli_warn(
			"unexpected '%s'; give one SIZE, --for before each file, or -- before a command",
			optarg);
		return false;
	}
	if (option == OPERAND) {
		amount->size = optarg;
		return true;
	}
	amount->has_plan_option = true;
	if (option == 'p')
		return cli_parse_number("--processes", optarg, 1, MAX_PROCESSES,
					&amount->nr_processes);
	return launch_option(&amount->launch, option, optarg);
}

static bool take_option(struct pool_request *request, int option)
{
	if (option == 'h')
		request->help = true;
	else if (option == 'j')
		request->as_json = true;
	else if (option == 'n')
		request->dry_run = true;
	else if (option == 's')
		request->sysroot = optarg;
	else if (option == 'F')
		request->makes_room = true;
	else if (option == 'm')
		request->mount = optarg;
	else
		return false;
	return true;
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

static int pages_of_programs(struct amount *amount, struct pool_request *request)
{
	struct plan *plan = &request->plan;
	char *raise;

	if (launch_load_profile(&amount->launch))
		return EXIT_ERROR;
	if (amount->nr_files ?
		    plan_of_files(&amount->launch, amount->nr_processes, amount->files, plan) :
		    plan_of_command(&amount->launch, amount->nr_processes, amount->command, plan))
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
	raise = remedy_of_cache_max(&request->settings, plan->nr_shared_pages);
	if (raise)
		cli_warn("each user's images are limited to %s; to share them all: %s",
			 hp_format_size(request->settings.cache_max).text, raise);
	free(raise);
	return 0;
}

static int count_pages(struct amount *amount, struct pool_request *request)
{
	if (!!amount->size + !!amount->nr_files + !!*amount->command != 1)
		return cli_error("say how much, in one way: SIZE, --for FILE, or -- COMMAND");
	if (!amount->size)
		return pages_of_programs(amount, request);
	if (amount->has_plan_option || request->makes_room)
		return cli_error(
			"--fit, --processes and the options of run go with --for or a command, not with a size");
	return pages_of_size(amount->size, &request->nr_pages);
}

bool pool_request_changes_host(const struct pool_request *request)
{
	return request->action != POOL_SHOW && !request->dry_run;
}

static int check_allowed(const struct pool_request *request)
{
	if (!pool_request_changes_host(request))
		return 0;
	if (!hp_sysroot_is_live(request->sysroot))
		return cli_error("a sysroot cannot be changed; add --dry-run");
	if (geteuid() != 0)
		return cli_error(
			"changing the pool needs root: repeat this with sudo, or see the steps with --dry-run");
	return 0;
}

static int parse_reserve_into(int argc, char **argv, struct pool_request *request,
			      struct amount *amount)
{
	int option;

	while ((option = getopt_long(argc, argv, "-h", reserve_options, NULL)) != -1) {
		if (!take_option(request, option) && !take_amount_option(amount, option))
			return cli_try_help("pool");
		if (request->help)
			return 0;
	}
	amount->command = argv + optind;
	/* Before the command is run, which may take long. */
	if (check_allowed(request))
		return EXIT_ERROR;
	return count_pages(amount, request);
}

static int parse_reserve(int argc, char **argv, struct pool_request *request)
{
	struct amount amount = { .files = cli_must(calloc(argc + 1, sizeof(char *))),
				 .nr_processes = 1 };
	int status = parse_reserve_into(argc, argv, request, &amount);

	free(amount.files);
	return status;
}

static int parse_show_or_release(int argc, char **argv, struct pool_request *request)
{
	bool is_show = request->action == POOL_SHOW;
	const struct option *options = is_show ? show_options : release_options;
	int option;

	while ((option = getopt_long(argc, argv, "h", options, NULL)) != -1) {
		if (!take_option(request, option))
			return cli_try_help("pool");
		if (request->help)
			return 0;
	}
	if (optind < argc)
		return cli_error("unexpected '%s'; %s", argv[optind],
				 is_show ? "show, reserve or release comes right after 'pool'" :
					   "release gives back all that reserve took");
	return check_allowed(request);
}

static int parse_action(const char *word, enum pool_action *action)
{
	if (!strcmp(word, "show"))
		*action = POOL_SHOW;
	else if (!strcmp(word, "reserve"))
		*action = POOL_RESERVE;
	else if (!strcmp(word, "release"))
		*action = POOL_RELEASE;
	else
		return cli_error(
			"'%s' is none of show, reserve and release; try 'hugepagectl pool --help'",
			word);
	return 0;
}

int pool_request_parse(int argc, char **argv, struct pool_request *request)
{
	*request = (struct pool_request){ .action = POOL_SHOW, .sysroot = HP_LIVE };
	if (argc > 1 && argv[1][0] != '-') {
		if (parse_action(argv[1], &request->action))
			return EXIT_ERROR;
		/* Drop the action but keep argv[0], with which getopt starts its messages. */
		argv[1] = argv[0];
		argv++;
		argc--;
	}
	if (request->action == POOL_RESERVE)
		return parse_reserve(argc, argv, request);
	return parse_show_or_release(argc, argv, request);
}
