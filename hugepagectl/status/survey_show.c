/* A survey as a table, and as JSON. */
#include <string.h>

#include "hugepagectl/status/survey.h"
#include "hugepagectl/util/cli.h"
#include "libhp/format/format.h"

/* The backend that holds the most, and a "+" when there are others. */
static void print_backend(const struct surveyed_process *process)
{
	enum backing most = 0;
	const char *sharing;
	char text[24];

	for (enum backing backing = 0; backing < NR_BACKINGS; backing++)
		if (process->bytes_in[backing] > process->bytes_in[most])
			most = backing;
	sharing = backing_names(most).is_shared ? "shared" : "private";
	snprintf(text, sizeof(text), "%-6s %s%s", backing_names(most).backend, sharing,
		 process->bytes_in[most] < process->status.usage.huge_bytes ? " +" : "");
	printf("%-16s  ", process->bytes_in[most] ? text : "none");
}

static void print_process(const struct surveyed_process *process)
{
	size_t huge = process->status.usage.huge_bytes, code = process->status.usage.code_bytes;

	printf("%8d %6u %10s %10s  ", process->status.pid, process->uid, hp_format_size(huge).text,
	       hp_format_size(code).text);
	cli_print_bar((double)huge / (double)code);
	printf(" %3d%%  ", (int)(huge * 100 / code));
	print_backend(process);
	cli_print_name(stdout, process->status.command);
	putchar('\n');
}

void survey_print_text(const struct survey *survey)
{
	size_t nr_huge = 0, count = survey->nr_processes;

	if (count)
		printf("%8s %6s %10s %10s  %17s  %-16s  %s\n", "PID", "UID", "HUGE", "CODE", "",
		       "BACKEND", "COMMAND");
	for (size_t i = 0; i < count; i++) {
		print_process(&survey->processes[i]);
		nr_huge += survey->processes[i].status.usage.huge_bytes > 0;
	}
	printf("%zu process%s with large code: %zu with huge pages, %zu with none.\n", count,
	       count == 1 ? "" : "es", nr_huge, count - nr_huge);
	if (survey->nr_unreadable)
		printf("Skipped %zu that this user may not read.\n", survey->nr_unreadable);
}

static json_t *describe_process(const struct surveyed_process *process)
{
	json_t *object = cli_must(status_describe(&process->status, false));
	json_t *backings = cli_must(json_object());

	for (enum backing backing = 0; backing < NR_BACKINGS; backing++)
		json_object_set_new(backings, backing_names(backing).key,
				    json_integer((json_int_t)process->bytes_in[backing]));
	json_object_set_new(object, "uid", json_integer(process->uid));
	json_object_set_new(object, "bytes_by_backend", backings);
	return object;
}

static json_t *describe_amount(struct amount amount)
{
	return json_pack("{sI sI}", "count", (json_int_t)amount.count, "size",
			 (json_int_t)amount.bytes);
}

void survey_print_json(const struct survey *survey)
{
	const struct hp_pool *pool = &survey->pool;
	json_t *processes = cli_must(json_array());
	json_t *root = cli_must(json_pack(
		"{so sI s{sI sI sI} so so so}", "processes", processes, "unreadable_processes",
		(json_int_t)survey->nr_unreadable, "pool", "pages", (json_int_t)pool->nr_pages,
		"free_pages", (json_int_t)pool->nr_free, "promised_pages",
		(json_int_t)pool->nr_reserved, "used_images", describe_amount(survey->used_images),
		"unused_images", describe_amount(survey->unused_images), "private_copies",
		describe_amount(survey->private_copies)));

	for (size_t i = 0; i < survey->nr_processes; i++)
		json_array_append_new(processes, describe_process(&survey->processes[i]));
	cli_print_json(stdout, root);
	json_decref(root);
}
