/* hugepagectl pool show: the pools by size and node, the cgroup's limit and the mounts. */
#include "hugepagectl/pool/pool.h"
#include "hugepagectl/util/table.h"
#include "libhp/format/format.h"

static void print_json(const struct pool_request *request)
{
	const struct hp_host *host = &request->host;
	struct hp_limit limit = host->pool_limit;
	json_t *mounts = json_array(), *cgroup = json_null();

	for (size_t i = 0; i < host->mounts.count; i++) {
		json_t *mount = hp_mount_describe(&host->mounts.list[i]);

		cli_json_set(mount, "path", hp_json_name(host->mounts.list[i].path));
		json_array_append_new(mounts, mount);
	}
	if (limit.file)
		cgroup = json_pack("{sI sI so}", "limit_bytes", (json_int_t)limit.bytes,
				   "used_bytes", (json_int_t)limit.used_bytes, "file",
				   hp_json_name(limit.file));
	cli_print_json(stdout, json_pack("{so sI so so}", "pools", hp_pools_describe(host->root),
					 "reserved_pages", (json_int_t)request->record.nr_pages,
					 "cgroup", cgroup, "mounts", mounts));
}

static const char *counters_of(const json_t *pool)
{
	return cli_format("%lld\t%lld\t%lld\t", cli_json_number(pool, "pages"),
			  cli_json_number(pool, "free_pages"),
			  cli_json_number(pool, "surplus_pages"));
}

static void print_pools(const char *root)
{
	json_t *pools = hp_pools_describe(root), *pool, *node;
	struct table table = { .alignment = "rrrrrrr" };
	size_t i, j;

	if (json_array_size(pools))
		table_row(&table, NULL, "SIZE\tNODE\tPAGES\tFREE\tSURPLUS\tPROMISED\tOVERCOMMIT\t");
	else
		puts("This kernel has no huge page pools (CONFIG_HUGETLBFS).");
	json_array_foreach(pools, i, pool) {
		const json_t *nodes = json_object_get(pool, "nodes");

		table_row(&table, NULL, "%s\tall\t%s%lld\t%lld\t",
			  hp_format_size(cli_json_number(pool, "page_bytes")).text,
			  counters_of(pool), cli_json_number(pool, "promised_pages"),
			  cli_json_number(pool, "overcommit_pages"));
		json_array_foreach(nodes, j, node)
			if (json_array_size(nodes) > 1)
				table_row(&table, NULL, "\t%lld\t%s", cli_json_number(node, "node"),
					  counters_of(node));
	}
	table_print(&table, stdout);
	json_decref(pools);
}

static void print_mount(const struct hp_mount *mount)
{
	printf("Mount:         %s: %s pages, mode %04o, owner %u:%u", cli_name(mount->path),
	       hp_format_size(mount->page_size).text, mount->mode, mount->uid, mount->gid);
	if (mount->max_size)
		printf(", at most %s", hp_format_size(mount->max_size).text);
	printf("%s%s\n", mount->read_only ? ", read-only" : "", mount->noexec ? ", noexec" : "");
}

int pool_show(struct pool_request *request)
{
	const struct hp_host *host = &request->host;
	struct hp_limit limit = host->pool_limit;

	if (request->as_json) {
		print_json(request);
		return EXIT_FINE;
	}
	print_pools(host->root);
	printf("\nReserved:      %s, by 'hugepagectl pool reserve'\n",
	       hp_format_pages(request->record.nr_pages).text);
	if (limit.file)
		printf("Cgroup limit:  %s, %s used, in %s\n", hp_format_size(limit.bytes).text,
		       hp_format_size(limit.used_bytes).text, cli_name(limit.file));
	else
		puts("Cgroup limit:  none");
	for (size_t i = 0; i < host->mounts.count; i++)
		print_mount(&host->mounts.list[i]);
	if (!host->mounts.count)
		puts("Mount:         none");
	return EXIT_FINE;
}
