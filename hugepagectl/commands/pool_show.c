/* hugepagectl pool show: the pools by size and node, the cgroup's limit and the mounts. */
#include <getopt.h>

#include "hugepagectl/cli/cli.h"
#include "hugepagectl/commands/pool.h"
#include "hugepagectl/dump/dump.h"
#include "libhp/base/span.h"
#include "libhp/format/format.h"

static const struct option options[] = {
	{ "json", no_argument, NULL, 'j' },
	{ "sysroot", required_argument, NULL, 's' },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

static json_t *describe_nodes(const char *root, long page_size)
{
	long nodes[HP_MAX_NODES];
	size_t nr_nodes = hp_pool_nodes(root, nodes);
	json_t *list = cli_must(json_array());
	struct hp_pool pool;

	for (size_t i = 0; i < nr_nodes; i++)
		if (!hp_pool_read(root, page_size, nodes[i], &pool))
			json_array_append_new(
				list,
				cli_must(json_pack("{sI sI sI sI}", "node", (json_int_t)nodes[i],
						   "pages", (json_int_t)pool.nr_pages, "free_pages",
						   (json_int_t)pool.nr_free, "surplus_pages",
						   (json_int_t)pool.nr_surplus)));
	return list;
}

static json_t *describe_pool(const char *root, long page_size)
{
	struct hp_pool pool;

	hp_pool_read(root, page_size, HP_ALL_NODES, &pool);
	return cli_must(json_pack(
		"{sI sI sI sI sI sI so}", "page_bytes", (json_int_t)page_size, "pages",
		(json_int_t)pool.nr_pages, "free_pages", (json_int_t)pool.nr_free, "surplus_pages",
		(json_int_t)pool.nr_surplus, "promised_pages", (json_int_t)pool.nr_reserved,
		"overcommit_pages", (json_int_t)pool.nr_overcommit, "nodes",
		describe_nodes(root, page_size)));
}

static json_t *describe_mounts(const struct hp_mounts *mounts)
{
	json_t *list = cli_must(json_array());

	for (size_t i = 0; i < mounts->count; i++) {
		const struct hp_mount *mount = &mounts->list[i];
		json_t *entry;

		if (mount->type != HP_MOUNT_HUGETLBFS)
			continue;
		entry = cli_must(hp_dump_mount(mount));
		json_object_set_new(entry, "path", cli_must(hp_json_name(mount->path)));
		json_array_append_new(list, entry);
	}
	return list;
}

static json_t *describe_cgroup(const struct hp_cgroup *cgroup)
{
	if (cgroup->limit_bytes == HP_NO_LIMIT)
		return json_null();
	return json_pack("{sI sI so}", "limit_bytes", (json_int_t)cgroup->limit_bytes, "used_bytes",
			 (json_int_t)cgroup->used_bytes, "file", hp_json_name(cgroup->file));
}

static json_t *describe(const struct pool_state *state)
{
	const struct hp_host *host = &state->host;
	long sizes[HP_MAX_PAGE_SIZES];
	size_t nr_sizes = hp_pool_sizes(host->root, sizes);
	json_t *pools = cli_must(json_array());

	for (size_t i = 0; i < nr_sizes; i++)
		json_array_append_new(pools, describe_pool(host->root, sizes[i]));
	return cli_must(json_pack("{so sI so so}", "pools", pools, "reserved_pages",
				  (json_int_t)state->record.nr_pages, "cgroup",
				  describe_cgroup(&host->cgroup), "mounts",
				  describe_mounts(&host->mounts)));
}

static void print_pool(const json_t *pool)
{
	json_t *nodes = json_object_get(pool, "nodes"), *node;
	size_t index;

	printf("%9s %4s %8lld %8lld %8lld %8lld %10lld\n",
	       hp_format_size(cli_int(pool, "page_bytes")).text, "all", cli_int(pool, "pages"),
	       cli_int(pool, "free_pages"), cli_int(pool, "surplus_pages"),
	       cli_int(pool, "promised_pages"), cli_int(pool, "overcommit_pages"));
	if (json_array_size(nodes) < 2)
		return;
	json_array_foreach(nodes, index, node)
		printf("%9s %4lld %8lld %8lld %8lld\n", "", cli_int(node, "node"),
		       cli_int(node, "pages"), cli_int(node, "free_pages"),
		       cli_int(node, "surplus_pages"));
}

static void print_cgroup(const json_t *cgroup)
{
	if (json_is_null(cgroup)) {
		puts("Cgroup limit:  none");
		return;
	}
	printf("Cgroup limit:  %s, %s used, in ",
	       hp_format_size(cli_int(cgroup, "limit_bytes")).text,
	       hp_format_size(cli_int(cgroup, "used_bytes")).text);
	cli_print_name(stdout, cli_string(cgroup, "file"));
	putchar('\n');
}

static void print_mount(const json_t *mount)
{
	fputs("Mount:         ", stdout);
	cli_print_name(stdout, cli_string(mount, "path"));
	printf(": %s pages, mode %s, owner %lld:%lld",
	       hp_format_size(cli_int(mount, "page_bytes")).text, cli_string(mount, "mode"),
	       cli_int(mount, "uid"), cli_int(mount, "gid"));
	if (cli_int(mount, "max_bytes"))
		printf(", at most %s", hp_format_size(cli_int(mount, "max_bytes")).text);
	printf("%s%s\n", json_is_true(json_object_get(mount, "read_only")) ? ", read-only" : "",
	       json_is_true(json_object_get(mount, "noexec")) ? ", noexec" : "");
}

static void print_report(const json_t *report)
{
	json_t *pools = json_object_get(report, "pools"),
	       *mounts = json_object_get(report, "mounts");
	json_t *each;
	size_t index;

	if (json_array_size(pools))
		puts("     SIZE NODE    PAGES     FREE  SURPLUS PROMISED OVERCOMMIT");
	else
		puts("This kernel has no huge page pools (CONFIG_HUGETLBFS).");
	json_array_foreach(pools, index, each)
		print_pool(each);
	printf("\nReserved:      %s, by 'hugepagectl pool reserve'\n",
	       pool_format_pages(cli_int(report, "reserved_pages")).text);
	print_cgroup(json_object_get(report, "cgroup"));
	if (!json_array_size(mounts))
		puts("Mount:         none");
	json_array_foreach(mounts, index, each)
		print_mount(each);
}

static int show(const char *sysroot, bool as_json)
{
	struct pool_state state;
	json_t *report;

	if (pool_open(&state, sysroot, false))
		return EXIT_ERROR;
	report = describe(&state);
	if (as_json)
		cli_print_json(stdout, report);
	else
		print_report(report);
	json_decref(report);
	pool_close(&state);
	return EXIT_FINE;
}

int pool_show(int argc, char **argv)
{
	const char *sysroot = HP_LIVE;
	bool as_json = false;
	int option;

	while ((option = getopt_long(argc, argv, "h", options, NULL)) != -1) {
		if (option == 'j')
			as_json = true;
		else if (option == 's')
			sysroot = optarg;
		else
			return option == 'h' ? pool_help() : cli_try_help("pool");
	}
	if (optind < argc)
		return cli_error(
			"unexpected '%s'; show, reserve or release comes right after 'pool'",
			argv[optind]);
	return show(sysroot, as_json);
}
