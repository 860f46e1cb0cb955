#include "hugepagectl/plan/operands.h"

#include <string.h>

#include "hugepagectl/util/cli.h"

const char *operands_after_dashes(char **argv)
{
	while (*argv && strcmp(*argv, "--") != 0)
		argv++;
	return *argv ? argv[1] : NULL;
}

int operands_plan(const struct launch *launch, long nr_processes, char **argv,
		  const char *after_dashes, struct plan *plan)
{
	if (!argv[optind])
		return cli_error("name a FILE, or a COMMAND behind '--'");
	if (strcmp(argv[optind - 1], "--") != 0)
		return plan_of_files(launch, nr_processes, argv + optind, plan);
	/* getopt_long() has moved any FILE behind the "--", and a FILE must never be executed. */
	if (argv[optind] != after_dashes)
		return cli_error("name either FILEs, or a COMMAND behind '--'");
	return plan_of_command(launch, nr_processes, argv + optind, plan);
}
