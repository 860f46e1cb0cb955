/* hugepagectl pool: chooses the action. */
#include "hugepagectl/commands/pool.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hugepagectl/check/inspect.h"
#include "hugepagectl/cli/cli.h"
#include "hugepagectl/cli/shell.h"
#include "hugepagectl/commands/commands.h"
#include "hugepagectl/launch/launch.h"
#include "libhp/cache/cache.h"
#include "libhp/format/format.h"

static const char help[] =
	"Usage:\n"
	" hugepagectl pool show [options]\n"
	" hugepagectl pool reserve [options] SIZE\n"
	" hugepagectl pool reserve [options] --for FILE [--for FILE...]\n"
	" hugepagectl pool reserve [options] -- COMMAND [ARGUMENT...]\n"
	" hugepagectl pool release [options]\n\n"
	"show     the pools by size and NUMA node, the cgroup's limit and the mounts\n"
	"reserve  add 2 MiB pages to the pool until SIZE (such as 512M) has been added in\n"
	"         all, and mount a cache that every user can use; safe to repeat. COMMAND\n"
	"         is run once, to learn what it loads\n"
	"release  give back what reserve took, and nothing else\n\n"
	"Options:\n"
	"     --json            print JSON\n"
	"     --dry-run         reserve, release: print the steps and change nothing\n"
	"     --sysroot DIR     show, --dry-run: read a saved /proc and /sys tree\n"
	" -h, --help            show this help\n\n"
	"Options of reserve:\n"
	"     --mount DIR       the cache (default: $HUGETLB_PATH, or " HP_CACHE_MOUNT ")\n"
	"     --for FILE        as much as 'hugepagectl plan FILE' counts\n"
	"     --processes N     for N processes at once (default: 1)\n" LAUNCH_HELP "\n"
	"Exit status: 0 fine, 1 the kernel gave fewer pages than asked for, or pages are\n"
	"still in use, 2 an error.\n";

int pool_help(void)
{
	fputs(help, stdout);
	return EXIT_FINE;
}

int pool_check_changeable(const char *sysroot)
{
	if (!hp_sysroot_is_live(sysroot))
		return cli_error("a saved tree cannot be changed; add --dry-run");
	if (geteuid() != 0)
		return cli_error(
			"changing the pool needs root: repeat this with sudo, or see the steps with --dry-run");
	return 0;
}

static int take_lock(struct pool_state *state)
{
	state->lock = hp_record_lock();
	if (state->lock < 0)
		return cli_error("cannot keep a record in " HP_RECORD_DIRECTORY
				 ": %s; see the steps with --dry-run",
				 strerror(-state->lock));
	return 0;
}

static int read_state(struct pool_state *state, const char *sysroot)
{
	int err;

	if (inspect_host(sysroot, &state->host))
		return EXIT_ERROR;
	err = hp_record_read(&state->host, &state->record);
	if (err == -EBADMSG)
		return cli_error(
			"%s" HP_RECORD_FILE
			" is damaged or from a newer release; remove it to forget what was reserved",
			sysroot);
	return err ? cli_error("%s" HP_RECORD_FILE ": %s", sysroot, strerror(-err)) : 0;
}

int pool_open(struct pool_state *state, const char *sysroot, bool to_change)
{
	*state = (struct pool_state){ .lock = -1 };
	if (to_change && (pool_check_changeable(sysroot) || take_lock(state)))
		return EXIT_ERROR;
	if (!read_state(state, sysroot))
		return 0;
	pool_close(state);
	return EXIT_ERROR;
}

void pool_close(struct pool_state *state)
{
	hp_host_free(&state->host);
	if (state->lock >= 0)
		close(state->lock);
}

void pool_add_step(json_t *steps, const char *before, const char *path, const char *after)
{
	char *word = cli_must(hp_shell_quote(path)), *step;

	if (asprintf(&step, "%s%s%s", before, word, after) < 0)
		step = NULL;
	json_array_append_new(steps, cli_must(hp_json_name(cli_must(step))));
	free(step);
	free(word);
}

void pool_add_resize_step(json_t *steps, long nr_pages)
{
	char command[32];

	snprintf(command, sizeof(command), "echo %ld > ", nr_pages);
	pool_add_step(steps, command, HP_POOL_SYSFS "/nr_hugepages", "");
}

void pool_print_steps(const json_t *steps)
{
	json_t *step;
	size_t index;

	puts(json_array_size(steps) ? "# The steps, as root:" : "# There is nothing to do.");
	json_array_foreach(steps, index, step) {
		cli_print_name(stdout, json_string_value(step));
		putchar('\n');
	}
}

int cmd_pool(int argc, char **argv)
{
	const char *action;

	if (argc < 2 || argv[1][0] == '-')
		return pool_show(argc, argv);
	action = argv[1];
	argv[1] = argv[0];
	if (!strcmp(action, "show"))
		return pool_show(argc - 1, argv + 1);
	if (!strcmp(action, "reserve"))
		return pool_reserve(argc - 1, argv + 1);
	if (!strcmp(action, "release"))
		return pool_release(argc - 1, argv + 1);
	return cli_error("'%s' is none of show, reserve and release; try 'hugepagectl pool --help'",
			 action);
}
