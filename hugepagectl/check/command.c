/* hugepagectl check: whether this host is ready, and how to fix it. */
#include <getopt.h>

#include "hugepagectl/check/items/checks.h"
#include "hugepagectl/check/recommend.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/commands.h"
#include "libhp/format/format.h"

struct request {
	char *program;
	const char *rules, *script, *sysroot;
	bool as_json;
};

static const char help[] =
	"Usage:\n"
	" hugepagectl check [options] [PROGRAM]\n\n"
	"Say whether this host, this environment and PROGRAM are ready for huge pages.\n"
	"Each [NOK] comes with its fix and its reason. Nothing is changed or executed.\n\n"
	"Options:\n"
	"     --rules FILE      also check your own rules for environment variables\n"
	"     --env-script FILE write a script: 'source FILE' applies the recommended\n"
	"                       environment, 'source FILE 0' restores the earlier one\n"
	"     --sysroot DIR     read a saved /proc and /sys tree, and make no trials\n"
	"     --json            print JSON\n"
	" -h, --help            show this help\n\n"
	"Exit status: 0 all is OK, 1 something is NOK, 2 an error.\n";

static const struct option options[] = {
	{ "rules", required_argument, NULL, 'r' },   { "env-script", required_argument, NULL, 'e' },
	{ "sysroot", required_argument, NULL, 's' }, { "json", no_argument, NULL, 'j' },
	{ "help", no_argument, NULL, 'h' },	     { 0 },
};

static void print_line(const char *title, const char *text)
{
	fputs(title, stdout);
	cli_print_name(stdout, text);
	putchar('\n');
}

static void print_item(const struct hp_check_item *item, bool has_colour)
{
	const char *colour = item->is_ok ? "\033[32m" : "\033[31m";

	printf("%s%-5s%s %s", has_colour ? colour : "", item->is_ok ? "[OK]" : "[NOK]",
	       has_colour ? "\033[0m" : "", item->name);
	print_line(": ", item->summary);
	if (item->is_ok)
		return;
	fputs("      fix: ", stdout);
	cli_print_command(stdout, item->fix);
	print_line("      why: ", item->reason);
}

static void print_text(const struct hp_check *check)
{
	const struct hp_checklist *list = &check->list;
	bool has_colour = cli_has_colour(stdout);

	for (size_t i = 0; i < list->count; i++)
		print_item(&list->items[i], has_colour);
	printf("\n%zu of %zu items are OK.%s\n", list->count - list->nr_findings, list->count,
	       check->suits_thp ? " This host needs no pool: thp works here, also without root." :
				  "");
}

static json_t *describe_item(const struct hp_check_item *item)
{
	json_t *object = cli_must(json_pack("{ss sb so}", "name", item->name, "ok", item->is_ok,
					    "summary", hp_json_name(item->summary)));

	if (!item->is_ok) {
		json_object_set_new(object, "fix", cli_must(hp_json_name(item->fix)));
		json_object_set_new(object, "reason", cli_must(hp_json_name(item->reason)));
	}
	return object;
}

static void print_json(const struct hp_checklist *list, bool suits_thp)
{
	json_t *items = cli_must(json_array());
	json_t *root = cli_must(json_pack("{sb sb so}", "ok", !list->nr_findings, "suits_thp",
					  suits_thp, "items", items));

	for (size_t i = 0; i < list->count; i++)
		json_array_append_new(items, describe_item(&list->items[i]));
	cli_print_json(stdout, root);
}

static int run_checks(struct hp_check *check, const struct hp_rules *rules, bool as_json)
{
	int status;

	hp_check_all(check, rules);
	status = check->list.nr_findings ? EXIT_FINDING : EXIT_FINE;
	if (as_json)
		print_json(&check->list, check->suits_thp);
	else
		print_text(check);
	hp_checklist_free(&check->list);
	return status;
}

static int check_host(const struct request *request)
{
	struct hp_program program = { 0 };
	struct inspection inspection;
	struct hp_check check = { .host = &inspection.host };
	int status = inspection_open(&inspection, request->sysroot, request->rules);

	if (status)
		return status;
	check.envp = inspection.envp;
	if (request->program)
		status = hp_check_study_program(&check, request->program, &program);
	if (!status)
		status = run_checks(&check, &inspection.rules, request->as_json);
	if (status != EXIT_ERROR && request->script &&
	    recommend_environment(request->script, &inspection))
		status = EXIT_ERROR;
	plan_free(&check.plan);
	hp_program_free(&program);
	inspection_close(&inspection);
	return status;
}

int cmd_check(int argc, char **argv)
{
	struct request request = { .sysroot = HP_LIVE };
	int option;

	while ((option = getopt_long(argc, argv, "h", options, NULL)) != -1) {
		switch (option) {
		case 'r':
			if (request.rules)
				return cli_error("--rules takes one file; put all the rules in it");
			request.rules = optarg;
			break;
		case 'e':
			request.script = optarg;
			break;
		case 's':
			request.sysroot = optarg;
			break;
		case 'j':
			request.as_json = true;
			break;
		case 'h':
			fputs(help, stdout);
			return EXIT_FINE;
		default:
			return cli_try_help("check");
		}
	}
	if (argc - optind > 1)
		return cli_error("unexpected '%s'; name one PROGRAM, without its arguments",
				 argv[optind + 1]);
	request.program = argv[optind];
	return check_host(&request);
}
