/* A survey as a table, and as JSON. */

#include "hugepagectl/status/survey.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/table.h"
#include "libhp/format/format.h"

/* The backend that holds the most, and a "+" when there are others. */
static const char *backend_of(const struct surveyed_process *process)
{
	enum backing most = 0;

	for (enum backing backing = 0; backing < NR_BACKINGS; backing++)
		if (process->bytes_in[backing] > process->bytes_in[most])
			most = backing;
	if (!process->bytes_in[most])
		return "none";
	return cli_format("%s %s%s", backing_names(most).backend,
			  backing_names(most).is_shared ? "shared" : "private",
			  process->bytes_in[most] < process->status.usage.huge_bytes ? " +" : "");
}

static void add_process(struct table *table, const struct surveyed_process *process)
{
	size_t huge = process->status.usage.huge_bytes, code = process->status.usage.code_bytes;

	table_row(table, process->status.command, "%d\t%u\t%s\t%s\t%s\t%d%%\t%s\t",
		  process->status.pid, process->uid, hp_format_size(huge).text,
		  hp_format_size(code).text, cli_bar((double)huge / (double)code).text,
		  (int)(huge * 100 / code), backend_of(process));
}

void survey_print_text(const struct survey *survey)
{
	size_t nr_huge = 0, count = survey->nr_processes;
	struct table table = { .alignment = "rrrrlrl", .indent = 2 };

	if (count)
		table_row(&table, NULL, "PID\tUID\tHUGE\tCODE\t\t\tBACKEND\tCOMMAND");
	for (size_t i = 0; i < count; i++) {
		add_process(&table, &survey->processes[i]);
		nr_huge += survey->processes[i].status.usage.huge_bytes > 0;
	}
	table_print(&table, stdout);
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
}
