/* hugepagectl detach: put the code of a running process back on its files. */
#include "hugepagectl/attach/detach/detach.h"

#include <getopt.h>

#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/commands.h"
#include "libhp/format/format.h"

static void add_row(struct table *table, const char *name, const struct change *change)
{
	table_row(table, name, "%s\t%s\t", hp_format_size(change->returned_bytes).text,
		  hp_format_size(change->outcome.huge_bytes).text);
}

static json_t *describe_change(const struct change *change)
{
	return json_pack("{so sI sI}", "path", hp_json_name(change->path), "returned_bytes",
			 (json_int_t)change->returned_bytes, "remaining_bytes",
			 (json_int_t)change->outcome.huge_bytes);
}

static void print_summary(const struct change_request *request)
{
	for (enum hp_reason reason = HP_OK + 1; reason < HP_NR_REASONS; reason++)
		if (request->reasons & HP_REASON_BIT(reason))
			printf("%s: %s\n", hp_reason_name(reason), hp_reason_text(reason));
	if (request->returned_bytes)
		printf("%s went back to the files.\n",
		       hp_format_size(request->returned_bytes).text);
	else if (!request->reasons && !request->has_refused_descendant)
		puts("Nothing to do: all code is on its files. Huge pages from thp hide nothing.");
	if (request->freed_bytes)
		printf("%s of images were freed.\n", hp_format_size(request->freed_bytes).text);
}

int cmd_detach(int argc, char **argv)
{
	struct change_request request = { .change = detach_process,
					  .heading = "RETURNED\tSTAYS\tFILE",
					  .add_row = add_row,
					  .describe = describe_change };
	const struct cli_option options[] = { CHANGE_ROWS(&request), { 0 } };
	const struct cli_command command = {
		"detach [options] PID",
		"Put the code of a running process back on its files, whether attach or run moved it.\n"
		"Debuggers and profilers then see a plain process. attach returns it to huge pages.",
		options, .exit_status = "0 fine, 1 some code could not go back, 2 an error."
	};

	cli_parse(&command, argc, argv);
	if (change_run(&request, "detach", argv + optind))
		return EXIT_ERROR;
	if (!request.json)
		print_summary(&request);
	return request.reasons || request.has_refused_descendant ? EXIT_FINDING : EXIT_FINE;
}
