/* hugepagectl check: whether this host is ready, and how to mend it. */
#include <errno.h>
#include <getopt.h>
#include <string.h>

#include "hugepagectl/check/checks.h"
#include "hugepagectl/check/recommend.h"
#include "hugepagectl/cli/cli.h"
#include "hugepagectl/commands/commands.h"
#include "hugepagectl/launch/launch.h"
#include "hugepagectl/predict/plan.h"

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

static void print_report(const json_t *report)
{
	json_t *items = json_object_get(report, "items"), *item;
	bool has_colour = cli_has_colour(stdout);
	size_t index, nr_findings = 0;

	json_array_foreach(items, index, item) {
		bool ok = json_is_true(json_object_get(item, "ok"));
		const char *colour = ok ? "\033[32m" : "\033[31m";

		printf("%s%-5s%s %s", has_colour ? colour : "", ok ? "[OK]" : "[NOK]",
		       has_colour ? "\033[0m" : "", cli_string(item, "name"));
		print_line(": ", cli_string(item, "summary"));
		if (ok)
			continue;
		print_line("      fix: ", cli_string(item, "fix"));
		print_line("      why: ", cli_string(item, "reason"));
		nr_findings++;
	}
	printf("\n%zu of %zu items are OK.\n", index - nr_findings, index);
}

static int study_program(char *name, struct hp_program *program, long *nr_needed)
{
	static const struct launch plain_run;
	int err = hp_program_find(name, program);
	char *files[] = { name, NULL };
	struct plan plan;

	if (err == -ENOEXEC)
		return cli_error("%s is neither an ELF file nor a script; name its interpreter",
				 name);
	if (!err && program->obstacle == HP_OK)
		err = hp_program_list(program);
	if (err)
		return cli_error("%s: %s", name, strerror(-err));
	if (program->obstacle != HP_OK || program->missing)
		return 0;
	if (plan_of_files(&plain_run, 1, files, &plan))
		return EXIT_ERROR;
	*nr_needed = plan.nr_pages;
	plan_free(&plan);
	return 0;
}

static int run_checks(struct hp_check *check, const struct hp_rules *rules, bool as_json)
{
	json_t *report;
	bool ok;

	hp_settings_parse(&check->settings, check->envp);
	hp_check_system(check);
	hp_check_cache(check);
	hp_check_pool(check);
	if (hp_sysroot_is_live(check->host->root))
		hp_check_runtime(check);
	hp_check_variables(check);
	hp_check_rules(check, rules);
	report = cli_must(hp_checklist_finish(&check->list));
	if (as_json)
		cli_print_json(stdout, report);
	else
		print_report(report);
	ok = json_is_true(json_object_get(report, "ok"));
	json_decref(report);
	return ok ? EXIT_FINE : EXIT_FINDING;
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
	if (request->program) {
		check.program = &program;
		status = study_program(request->program, &program, &check.nr_needed);
	}
	if (!status)
		status = run_checks(&check, &inspection.rules, request->as_json);
	if (status != EXIT_ERROR && request->script &&
	    recommend_environment(request->script, &inspection, request->program))
		status = EXIT_ERROR;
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
