/*
 * The measuring code of `hugepagectl bench`, for any command line. A COMMAND may start with
 * NAME=VALUE words, as in a shell.
 *
 * meter census COMMAND              prints the huge bytes and the path of each file with code
 * meter wall N COMMAND vs COMMAND   prints the seconds of both, a line for each of N pairs
 * meter sliced N COMMAND vs COMMAND the same in CPU seconds, with the two taking turns
 *
 * Sliced commands run at once, so they must not share a port or a file that they write.
 * The first command starts the first pair, and then the order alternates.
 */
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bench/slices.h"
#include "hugepagectl/bench/census.h"
#include "hugepagectl/bench/common/guard.h"
#include "hugepagectl/proc/environment.h"
#include "hugepagectl/util/cli.h"

static struct child parse_command(char **words)
{
	char **envp = hp_environment_with(environ, NULL);

	for (; *words && strchr(*words, '='); words++) {
		char **before = envp;

		envp = hp_environment_with(before, *words);
		free(before);
	}
	if (!*words)
		errx(EXIT_ERROR, "a command is missing");
	return (struct child){ words, envp, .stdio = { CHILD_NULL, CHILD_NULL } };
}

static void print_census(char **words)
{
	struct child command = parse_command(words);
	struct hp_census census = hp_census_take(command);

	if (!census.is_known)
		errx(EXIT_ERROR, "%s failed, or cannot be traced", command.argv[0]);
	for (size_t i = 0; i < census.nr_files; i++)
		printf("%zu %s\n", census.files[i].huge_bytes, census.files[i].path);
	hp_census_free(&census);
	free((void *)command.envp);
}

static void run_one_after_the_other(struct sliced_run runs[2])
{
	for (size_t i = 0; i < 2; i++)
		runs[i].err = hp_sample_take(runs[i].command, NULL, &runs[i].sample);
}

static void print_pair(void (*run_both)(struct sliced_run[2]), const struct child commands[2],
		       size_t first)
{
	struct sliced_run runs[2] = { { .command = commands[first] },
				      { .command = commands[1 - first] } };

	run_both(runs);
	for (size_t i = 0; i < 2; i++)
		if (runs[i].err || runs[i].sample.status)
			errx(EXIT_ERROR, "%s failed", runs[i].command.argv[0]);
	printf("%.9f %.9f\n", runs[first].sample.seconds, runs[1 - first].sample.seconds);
}

static void print_pairs(void (*run_both)(struct sliced_run[2]), const char *count, char **words)
{
	long nr_pairs = strtol(count, NULL, 10);
	struct child commands[2];
	char **border = words;

	while (*border && strcmp(*border, "vs") != 0)
		border++;
	if (!*border)
		errx(EXIT_ERROR, "the word 'vs' is missing");
	*border = NULL;
	commands[0] = parse_command(words);
	commands[1] = parse_command(border + 1);
	for (long pair = 0; pair < nr_pairs; pair++)
		print_pair(run_both, commands, pair % 2);
	free((void *)commands[0].envp);
	free((void *)commands[1].envp);
}

int main(int argc, char **argv)
{
	if (guard_start())
		return EXIT_ERROR;
	if (argc > 2 && !strcmp(argv[1], "census"))
		print_census(argv + 2);
	else if (argc > 2 && !strcmp(argv[1], "wall"))
		print_pairs(run_one_after_the_other, argv[2], argv + 3);
	else if (argc > 2 && !strcmp(argv[1], "sliced"))
		print_pairs(slices_run, argv[2], argv + 3);
	else
		errx(EXIT_ERROR, "usage: meter census COMMAND | wall|sliced N COMMAND vs COMMAND");
	return EXIT_FINE;
}
