#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "hugepagectl/cli/cli.h"
#include "hugepagectl/commands/commands.h"
#include "hugepagectl/process/process_tree.h"
#include "hugepagectl/process/usage.h"
#include "libhp/format/format.h"

#define BAR_WIDTH 10

static void usage(void)
{
	fputs("Usage:\n"
	      " hugepagectl status [options] PID\n\n"
	      "Show how much of a process's code is on huge pages, file by file, from smaps.\n\n"
	      "Options:\n"
	      "     --tree  its descendants too\n"
	      "     --json  print JSON, with every file\n"
	      " -h, --help  show this help\n\n"
	      "Exit status: 0 fine, 2 an error.\n",
	      stdout);
}

/* "kernel" is for pages that the page cache holds huge without our asking. */
static const char *backend_of(const struct hp_file_usage *file)
{
	enum hp_backend most = HP_POOL;

	for (enum hp_backend backend = HP_POOL; backend < HP_NR_BACKENDS; backend++)
		if (file->bytes_on[backend] > file->bytes_on[most])
			most = backend;
	if (file->bytes_on[most])
		return hp_backend_name(most);
	return file->huge_bytes ? "kernel" : hp_backend_name(HP_SMALL);
}

static int by_code_size(const void *a, const void *b)
{
	const struct hp_file_usage *left = a, *right = b;

	return (left->code_bytes < right->code_bytes) - (left->code_bytes > right->code_bytes);
}

static json_t *command_of(pid_t pid)
{
	char text[64];
	FILE *file;

	snprintf(text, sizeof(text), "/proc/%d/comm", pid);
	file = fopen(text, "re");
	if (!file || !fgets(text, sizeof(text), file))
		text[0] = '\0';
	if (file)
		fclose(file);
	*strchrnul(text, '\n') = '\0';
	return hp_json_name(text);
}

static int add_process(json_t *processes, pid_t pid)
{
	struct hp_usage usage;
	int err = hp_usage_read(pid, &usage);
	json_t *files;

	if (err)
		return err;
	if (usage.nr_files)
		qsort(usage.files, usage.nr_files, sizeof(*usage.files), by_code_size);
	files = cli_must(json_array());
	for (const struct hp_file_usage *file = usage.files; file < usage.files + usage.nr_files;
	     file++)
		json_array_append_new(files, json_pack("{so sI sI ss sb}", "path",
						       hp_json_name(file->path), "code_bytes",
						       (json_int_t)file->code_bytes, "huge_bytes",
						       (json_int_t)file->huge_bytes, "backend",
						       backend_of(file), "shared", file->shared));
	json_array_append_new(processes,
			      json_pack("{si so sI sI so}", "pid", pid, "command", command_of(pid),
					"code_bytes", (json_int_t)usage.code_bytes, "huge_bytes",
					(json_int_t)usage.huge_bytes, "files", files));
	hp_usage_free(&usage);
	return 0;
}

/* A descendant that has ended, or is not ours to read, is left out. */
static int add_processes(json_t *processes, pid_t pid, bool tree)
{
	int err = add_process(processes, pid);
	pid_t *pids = NULL;
	ssize_t count = tree && !err ? hp_process_tree(pid, &pids) : 0;

	for (ssize_t i = 1; i < count; i++)
		if (add_process(processes, pids[i]) == -EACCES)
			cli_warn("process %d is left out: it belongs to another user", pids[i]);
	free(pids);
	return count < 0 ? (int)count : err;
}

static void print_row(json_int_t huge, json_int_t code, const char *backend, const char *sharing)
{
	int filled = code ? (int)((huge * BAR_WIDTH + code / 2) / code) : 0;
	bool colour = cli_has_colour(stdout);

	printf("  %10s %10s  [%s%.*s%s%.*s] %3d%%  %-6s %-7s  ", hp_format_size(huge).text,
	       hp_format_size(code).text, colour ? "\033[32m" : "", filled, "##########",
	       colour ? "\033[0m" : "", BAR_WIDTH - filled, "..........",
	       code ? (int)(huge * 100 / code) : 0, backend, sharing);
}

static void print_file(const json_t *file)
{
	const char *backend = cli_string(file, "backend");
	const char *sharing = json_is_true(json_object_get(file, "shared")) ? "shared" : "private";

	print_row(cli_int(file, "huge_bytes"), cli_int(file, "code_bytes"), backend,
		  strcmp(backend, "pool") == 0 ? sharing : "");
	cli_print_name(stdout, cli_string(file, "path"));
	putchar('\n');
}

static void print_process(const json_t *process)
{
	json_int_t small_bytes = 0;
	size_t i, nr_small = 0;
	const json_t *file;

	printf("%d ", (int)cli_int(process, "pid"));
	cli_print_name(stdout, cli_string(process, "command"));
	printf("\n  %10s %10s  %17s  %-14s  %s\n", "HUGE", "CODE", "", "BACKEND", "FILE");
	json_array_foreach(json_object_get(process, "files"), i, file) {
		if (cli_int(file, "huge_bytes") ||
		    cli_int(file, "code_bytes") >= (json_int_t)HP_HUGE_SIZE) {
			print_file(file);
		} else {
			small_bytes += cli_int(file, "code_bytes");
			nr_small++;
		}
	}
	if (nr_small) {
		print_row(0, small_bytes, "none", "");
		printf("%zu file%s with under 2 MiB of code\n", nr_small, nr_small == 1 ? "" : "s");
	}
	print_row(cli_int(process, "huge_bytes"), cli_int(process, "code_bytes"), "", "");
	puts("total");
}

static int show(pid_t pid, bool tree, bool json)
{
	json_t *processes = json_array(), *process;
	json_t *root = cli_must(json_pack("{so}", "processes", processes));
	int err = add_processes(processes, pid, tree);
	size_t i;

	if (err)
		cli_warn("cannot read process %d: %s%s", pid, strerror(-err),
			 err == -EACCES ? "; run this as its user, or as root" : "");
	else if (json)
		cli_print_json(stdout, root);
	else
		json_array_foreach(processes, i, process)
			print_process(process);
	json_decref(root);
	return err ? EXIT_ERROR : EXIT_FINE;
}

int cmd_status(int argc, char **argv)
{
	static const struct option options[] = { { "tree", no_argument, NULL, 't' },
						 { "json", no_argument, NULL, 'j' },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	bool tree = false, json = false;
	int option;
	long pid;

	while ((option = getopt_long(argc, argv, "h", options, NULL)) != -1) {
		if (option == 'h') {
			usage();
			return EXIT_FINE;
		}
		if (option == '?')
			return cli_try_help("status");
		tree |= option == 't';
		json |= option == 'j';
	}
	if (argc - optind != 1)
		return cli_error("status needs one PID; try 'hugepagectl status --help'");
	if (!cli_parse_number("PID", argv[optind], 1, INT_MAX, &pid))
		return EXIT_ERROR;
	return show((pid_t)pid, tree, json);
}
