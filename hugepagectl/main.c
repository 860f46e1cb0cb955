#include <string.h>

#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/commands.h"
#include "libhp/base/span.h"

static const struct command {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *summary;
	const char *task; /* the heading in the help, for the first command of each task */
} commands[] = {
	{ "run", cmd_run, "run a command and its children on huge pages", "To begin" },
	{ "bench", cmd_bench, "measure what that gains; with --live, in one minute", NULL },
	{ "profile", cmd_profile, "say why a job can or cannot gain, and find its hot pages",
	  NULL },
	{ "status", cmd_status, "show how much code is on huge pages, in a process or on the host",
	  "For processes that run already" },
	{ "attach", cmd_attach, "put the code of a process on huge pages", NULL },
	{ "detach", cmd_detach, "put it back on its files, for debuggers and profilers", NULL },
	{ "perf-map", cmd_perf_map, "let perf name functions in code that has left its file",
	  NULL },
	{ "enable", cmd_enable, "load the runtime into every program, so that none needs a wrapper",
	  "For the whole host" },
	{ "disable", cmd_disable, "undo that", NULL },
	{ "check", cmd_check, "say whether this host is ready, and how to fix it",
	  "To prepare a host" },
	{ "pool", cmd_pool, "reserve huge pages; also show or release them", NULL },
	{ "plan", cmd_plan, "count the huge pages that a program needs", NULL },
	{ "cache", cmd_cache, "list, prune or warm the shared images", NULL },
	{ "dump", cmd_dump, "write a snapshot of this host as JSON", "For a cluster" },
	{ "compare", cmd_compare, "show how the dumps of several hosts differ", NULL },
};

static void usage(FILE *out)
{
	fputs("Usage:\n"
	      " hugepagectl COMMAND [options]\n\n"
	      "Put the code of large programs on 2 MiB pages.\n",
	      out);
	for (size_t i = 0; i < HP_ARRAY_SIZE(commands); i++) {
		if (commands[i].task)
			fprintf(out, "\n%s:\n", commands[i].task);
		fprintf(out, " %-14s %s\n", commands[i].name, commands[i].summary);
	}
	fputs("\nOptions:\n"
	      " -h, --help     show this help; each command has its own\n"
	      " -V, --version  show the version\n\n"
	      "Exit status: 0 fine, 1 a finding, 2 an error. See hugepagectl(1).\n",
	      out);
}

static int dispatch(int argc, char **argv)
{
	static char title[32];

	if (!strcmp(argv[0], "-h") || !strcmp(argv[0], "--help")) {
		usage(stdout);
		return EXIT_FINE;
	}
	if (!strcmp(argv[0], "-V") || !strcmp(argv[0], "--version")) {
		puts("hugepagectl (libhp) " HP_VERSION);
		return EXIT_FINE;
	}
	for (size_t i = 0; i < HP_ARRAY_SIZE(commands); i++) {
		if (strcmp(argv[0], commands[i].name) != 0)
			continue;
		/* getopt starts its messages with argv[0]. */
		snprintf(title, sizeof(title), "hugepagectl %s", commands[i].name);
		argv[0] = title;
		return commands[i].run(argc, argv);
	}
	return cli_error("'%s' is not a command; try 'hugepagectl --help'", argv[0]);
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		usage(stderr);
		return EXIT_ERROR;
	}
	cli_exit(dispatch(argc - 1, argv + 1));
}
