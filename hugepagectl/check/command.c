/* hugepagectl check: whether this host is ready, and how to fix it. */
#include "hugepagectl/check/envscript.h"
#include "hugepagectl/check/items/checks.h"
#include "hugepagectl/util/commands.h"

int cmd_check(int argc, char **argv)
{
	static struct inspection inspection;
	static struct hp_check check = { .host = &inspection.host, .rules = &inspection.rules };
	const char *script = NULL;
	const struct cli_option options[] = {
		{ "rules", "FILE", "also check your own rules for environment variables",
		  .take = inspection_take_rules, .context = &inspection },
		{ "env-script", "FILE",
		  "write a script: 'source FILE' applies the recommended\n"
		  "environment, 'source FILE 0' restores the earlier one",
		  .text = &script },
		{ "sysroot", "DIR", "read a saved /proc and /sys tree, and make no trials",
		  .text = &inspection.sysroot },
		OPTION_JSON(&check.as_json),
		{ 0 }
	};
	const struct cli_command command = {
		"check [options] [PROGRAM]",
		"Say whether this host, this environment and PROGRAM are ready for huge pages.\n"
		"Each [NOK] comes with its fix and its reason. Nothing is changed or executed.",
		options, .exit_status = "0 all is OK, 1 something is NOK, 2 an error."
	};

	cli_parse(&command, argc, argv);
	if (argc - optind > 1)
		return cli_error("unexpected '%s'; name one PROGRAM, without its arguments",
				 argv[optind + 1]);
	if (inspection_read(&inspection))
		return EXIT_ERROR;
	check.envp = inspection.envp;
	if (hp_check_all(&check, argv[optind]))
		return EXIT_ERROR;
	if (check.as_json)
		cli_print_json(stdout,
			       json_pack("{sb sb sO}", "ok", !check.nr_findings, "suits_thp",
					 check.suits_thp, "items", check.items));
	else
		printf("\n%zu of %zu items are OK.%s\n",
		       json_array_size(check.items) - check.nr_findings,
		       json_array_size(check.items),
		       check.suits_thp ?
			       " This host needs no pool: thp works here, also without root." :
			       "");
	if (!check.as_json && check.is_live)
		puts(tlb_reach_outlook(check.reach.kind));
	if (script && envscript_write(script, &inspection))
		return EXIT_ERROR;
	return check.nr_findings ? EXIT_FINDING : EXIT_FINE;
}
