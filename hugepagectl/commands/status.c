/* hugepagectl status: how much of a process's code is on huge pages. */
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <string.h>

#include "hugepagectl/cli/cli.h"
#include "hugepagectl/commands/commands.h"
#include "hugepagectl/process/status.h"
#include "libhp/format/format.h"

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
	enum hp_backend backend = status_main_backend(file);

	return backend == HP_SMALL && file->huge_bytes ? "kernel" : hp_backend_name(backend);
}

static json_t *describe_process(const struct process_status *process)
{
	const struct hp_usage *usage = &process->usage;
	json_t *files = cli_must(json_array());

	for (size_t i = 0; i < usage->nr_files; i++) {
		const struct hp_file_usage *file = &usage->files[i];

		json_array_append_new(files, json_pack("{so sI sI ss sb}", "path",
						       hp_json_name(file->path), "code_bytes",
						       (json_int_t)file->code_bytes, "huge_bytes",
						       (json_int_t)file->huge_bytes, "backend",
						       backend_of(file), "shared", file->shared));
	}
	return json_pack("{si so sI sI so}", "pid", process->pid, "command",
			 hp_json_name(process->command), "code_bytes",
			 (json_int_t)usage->code_bytes, "huge_bytes", (json_int_t)usage->huge_bytes,
			 "files", files);
}

static void print_json(const struct status *status)
{
	json_t *processes = cli_must(json_array());
	json_t *root = cli_must(json_pack("{so}", "processes", processes));

	for (size_t i = 0; i < status->nr_processes; i++)
		json_array_append_new(processes, describe_process(&status->processes[i]));
	cli_print_json(stdout, root);
	json_decref(root);
}

/* Every column but the last. */
static void print_columns(size_t huge, size_t code, const char *backend, const char *sharing)
{
	printf("  %10s %10s  ", hp_format_size(huge).text, hp_format_size(code).text);
	cli_print_bar(code ? (double)huge / (double)code : 0);
	printf(" %3d%%  %-6s %-7s  ", code ? (int)(huge * 100 / code) : 0, backend, sharing);
}

static void print_file(const struct hp_file_usage *file)
{
	const char *sharing = file->shared ? "shared" : "private";

	print_columns(file->huge_bytes, file->code_bytes, backend_of(file),
		      status_main_backend(file) == HP_POOL ? sharing : "");
	cli_print_name(stdout, file->path);
	putchar('\n');
}

static void print_process(const struct process_status *process)
{
	const struct hp_usage *usage = &process->usage;
	size_t small_bytes = 0, nr_small = 0;

	printf("%d ", process->pid);
	cli_print_name(stdout, process->command);
	printf("\n  %10s %10s  %17s  %-14s  %s\n", "HUGE", "CODE", "", "BACKEND", "FILE");
	for (size_t i = 0; i < usage->nr_files; i++) {
		const struct hp_file_usage *file = &usage->files[i];

		if (file->huge_bytes || file->code_bytes >= HP_HUGE_SIZE) {
			print_file(file);
		} else {
			small_bytes += file->code_bytes;
			nr_small++;
		}
	}
	if (nr_small) {
		print_columns(0, small_bytes, "none", "");
		printf("%zu file%s with under 2 MiB of code\n", nr_small, nr_small == 1 ? "" : "s");
	}
	print_columns(usage->huge_bytes, usage->code_bytes, "", "");
	puts("total");
}

static int show(pid_t pid, bool tree, bool json)
{
	struct status status;
	int err = status_read(pid, tree, &status);

	if (err)
		cli_warn("cannot read process %d: %s%s", pid, strerror(-err),
			 err == -EACCES ? "; run this as its user, or as root" : "");
	else if (json)
		print_json(&status);
	else
		for (size_t i = 0; i < status.nr_processes; i++)
			print_process(&status.processes[i]);
	status_free(&status);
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
