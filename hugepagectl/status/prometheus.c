/*
 * A survey as metrics. Processes are summed by command: with a label for each PID, the
 * number of series would have no limit.
 */

#include "hugepagectl/status/survey.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/map.h"
#include "libhp/base/span.h"

struct group {
	const char *command; /* escaped, as in the text of status */
	size_t nr_huge, nr_small, code_bytes, bytes_in[NR_BACKINGS];
};

struct groups {
	struct group *items;
	size_t count;
	struct map indexes; /* by command */
};

static struct group *group_for(struct groups *groups, const char *command)
{
	const char *name = cli_name(command);
	size_t index = map_index(&groups->indexes, "%s", name);

	if (index >= groups->count)
		*cli_append(groups->items, groups->count) = (struct group){ .command = name };
	return &groups->items[index];
}

static void add_process(struct groups *groups, const struct surveyed_process *process)
{
	struct group *group = group_for(groups, process->status.command);

	++*(process->status.usage.huge_bytes ? &group->nr_huge : &group->nr_small);
	group->code_bytes += process->status.usage.code_bytes;
	for (enum backing backing = 0; backing < NR_BACKINGS; backing++)
		group->bytes_in[backing] += process->bytes_in[backing];
}

static void begin(const char *name, const char *help)
{
	printf("# HELP libhp_%s %s\n# TYPE libhp_%s gauge\n", name, help, name);
}

static void print_sample(const char *name, const struct group *group, const char *labels,
			 size_t value)
{
	printf("libhp_%s{command=\"", name);
	for (const char *c = group->command; *c; c++)
		printf(*c == '"' || *c == '\\' ? "\\%c" : "%c", *c);
	printf("\"%s} %zu\n", labels, value);
}

static void print_backings(const struct group *group)
{
	char labels[48];

	for (enum backing backing = 0; backing < NR_BACKINGS; backing++) {
		struct backing_names names = backing_names(backing);

		snprintf(labels, sizeof(labels), ",backend=\"%s\",shared=\"%s\"", names.backend,
			 names.is_shared ? "yes" : "no");
		print_sample("huge_code_bytes", group, labels, group->bytes_in[backing]);
	}
}

static void print_groups(const struct groups *groups)
{
	const struct group *end = groups->items + groups->count;

	begin("processes", "Processes with large code, by whether any of it is on huge pages.");
	for (const struct group *group = groups->items; group < end; group++) {
		print_sample("processes", group, ",huge=\"yes\"", group->nr_huge);
		print_sample("processes", group, ",huge=\"no\"", group->nr_small);
	}
	begin("code_bytes", "The code that those processes have mapped.");
	for (const struct group *group = groups->items; group < end; group++)
		print_sample("code_bytes", group, "", group->code_bytes);
	begin("huge_code_bytes", "The part of that code that is on huge pages.");
	for (const struct group *group = groups->items; group < end; group++)
		print_backings(group);
}

static void print_gauge(const char *name, const char *help, size_t value)
{
	begin(name, help);
	printf("libhp_%s %zu\n", name, value);
}

static void print_by_use(const char *name, const char *help, size_t used, size_t unused)
{
	begin(name, help);
	printf("libhp_%s{state=\"used\"} %zu\nlibhp_%s{state=\"unused\"} %zu\n", name, used, name,
	       unused);
}

static void print_host(const struct survey *survey)
{
	const struct hp_pool *pool = &survey->pool;

	print_gauge("unreadable_processes", "Processes that could not be read.",
		    survey->nr_unreadable);
	print_gauge("pool_bytes", "The size of the pool of 2 MiB pages.",
		    pool->nr_pages * HP_HUGE_SIZE);
	print_gauge("pool_free_bytes", "The free part of the pool.", pool->nr_free * HP_HUGE_SIZE);
	print_gauge("pool_promised_bytes",
		    "The free part that is set aside for mappings that exist.",
		    pool->nr_reserved * HP_HUGE_SIZE);
	print_by_use("images", "Shared images.", survey->used_images.count,
		     survey->unused_images.count);
	print_by_use("image_bytes", "The pool that shared images take.", survey->used_images.bytes,
		     survey->unused_images.bytes);
	print_gauge("private_copies", "Private copies on the pool.", survey->private_copies.count);
	print_gauge("private_copy_bytes", "The pool that private copies take.",
		    survey->private_copies.bytes);
}

void survey_print_prometheus(const struct survey *survey)
{
	struct groups groups = { 0 };

	for (size_t i = 0; i < survey->nr_processes; i++)
		add_process(&groups, &survey->processes[i]);
	print_groups(&groups);
	print_host(survey);
	free(groups.items);
	map_free(&groups.indexes);
}
