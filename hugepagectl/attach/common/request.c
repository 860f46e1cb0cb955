#include "hugepagectl/attach/common/request.h"

#include <getopt.h>

#include "hugepagectl/util/cli.h"
#include "libhp/format/format.h"

#define MAX_PAUSE_MS 60000

bool change_option(struct change_request *request, int option)
{
	request->work.with_descendants |= option == 't';
	request->json |= option == 'j';
	request->help |= option == 'h';
	if (option == 'p')
		return cli_parse_number("--max-pause", optarg, 1, MAX_PAUSE_MS,
					&request->work.max_pause_ms);
	return option == 't' || option == 'j' || option == 'h';
}

static json_t *describe_reasons(hp_reasons reasons)
{
	json_t *words = cli_must(json_array());

	for (enum hp_reason reason = HP_OK + 1; reason < HP_NR_REASONS; reason++)
		if (reasons & HP_REASON_BIT(reason))
			json_array_append_new(words, json_string(hp_reason_name(reason)));
	return words;
}

static json_t *describe_process(const struct change_request *request, const struct changes *changes)
{
	json_t *files = cli_must(json_array());

	for (const struct change *each = changes->items; each < changes->items + changes->count;
	     each++) {
		json_t *file = cli_must(request->describe(each));

		json_object_set_new(file, "reasons", describe_reasons(each->outcome.reasons));
		json_array_append_new(files, file);
	}
	return json_pack("{si so so sI sf so}", "pid", changes->pid, "command",
			 hp_json_name(changes->command), "refusal",
			 changes->refusal ? json_string(refusal_name(changes->refusal)) :
					    json_null(),
			 "pauses", (json_int_t)changes->nr_pauses, "longest_pause_seconds",
			 changes->longest_pause, "files", files);
}

/* The path, and its reasons in brackets. The caller frees it. */
static char *path_with_reasons(const struct change *change)
{
	const char *separator = " (";
	char *text;
	size_t len;
	FILE *out = cli_must(open_memstream(&text, &len));

	fputs(change->path, out);
	for (enum hp_reason reason = HP_OK + 1; reason < HP_NR_REASONS; reason++) {
		if (!(change->outcome.reasons & HP_REASON_BIT(reason)))
			continue;
		fprintf(out, "%s%s", separator, hp_reason_name(reason));
		separator = ", ";
	}
	fputs(change->outcome.reasons ? ")" : "", out);
	fclose(out);
	return cli_must(text);
}

static void print_process(const struct change_request *request, const struct changes *changes)
{
	struct table table = { .alignment = "rrlll", .indent = 2 };

	printf("%d ", changes->pid);
	cli_print_name(stdout, changes->command);
	if (changes->nr_pauses)
		printf(": paused %zu time%s, for at most %.1f ms", changes->nr_pauses,
		       cli_plural(changes->nr_pauses), changes->longest_pause * 1000);
	putchar('\n');
	table_row(&table, NULL, "%s", request->heading);
	for (size_t i = 0; i < changes->count; i++) {
		char *name = path_with_reasons(&changes->items[i]);

		request->add_row(&table, name, &changes->items[i]);
		free(name);
	}
	table_print(&table, stdout);
}

static void warn_of_refusal(const struct changes *changes)
{
	bool has_call = changes->refusal == REFUSAL_FILTER_FORBIDS && *changes->forbidden_call;

	fflush(stdout);
	cli_warn("cannot change process %d: %s%s%s%s", changes->pid, refusal_text(changes->refusal),
		 has_call ? " (the call is " : "", has_call ? changes->forbidden_call : "",
		 has_call ? ")" : "");
}

static void report(const struct changes *changes, void *context)
{
	struct change_request *request = context;
	bool is_first = changes->pid == request->work.pid;

	for (const struct change *each = changes->items; each < changes->items + changes->count;
	     each++) {
		request->returned_bytes += each->returned_bytes;
		request->reasons |= each->outcome.reasons;
		request->has_success |=
			each->outcome.huge_bytes &&
			(each->outcome.backend != HP_SMALL || !each->outcome.reasons);
	}
	request->huge_bytes += changes_huge_bytes(changes);
	request->freed_bytes += changes->freed_bytes;
	if (request->json)
		json_array_append_new(request->processes, describe_process(request, changes));
	else if (changes->count && (!changes->refusal || changes->nr_pauses > 1))
		print_process(request, changes);
	if (!changes->refusal)
		return;
	*(is_first ? &request->is_refused : &request->has_refused_descendant) = true;
	warn_of_refusal(changes);
}

int change_run(struct change_request *request, const char *command, char **operands)
{
	int status;

	if (!operands[0] || operands[1])
		return cli_error("%s needs one PID; try 'hugepagectl %s --help'", command, command);
	if (!process_parse_pid(operands[0], &request->work.pid))
		return EXIT_ERROR;
	request->work.report = report;
	request->work.context = request;
	if (!request->work.max_pause_ms)
		request->work.max_pause_ms = DEFAULT_MAX_PAUSE_MS;
	request->processes = cli_must(json_array());
	status = work_do(&request->work);
	if (!status && request->json)
		cli_print_json(stdout, json_pack("{sO}", "processes", request->processes));
	json_decref(request->processes);
	return status || request->is_refused ? EXIT_ERROR : 0;
}
