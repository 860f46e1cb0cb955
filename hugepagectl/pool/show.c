#include "hugepagectl/pool/show.h"

#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/table.h"
#include "libhp/format/format.h"

/* What is shown, as text or as JSON. */
struct overview {
	struct hp_pool_by_node *pools; /* one for each page size */
	size_t nr_pools;
	long nr_reserved;
	const struct hp_cgroup *cgroup;
	const struct hp_mounts *mounts;
};

static json_t *describe_node(const struct hp_node_pool *each)
{
	return cli_must(json_pack("{sI sI sI sI}", "node", (json_int_t)each->node, "pages",
				  (json_int_t)each->pool.nr_pages, "free_pages",
				  (json_int_t)each->pool.nr_free, "surplus_pages",
				  (json_int_t)each->pool.nr_surplus));
}

static json_t *describe_pool(const struct hp_pool_by_node *pool)
{
	const struct hp_pool *whole = &pool->whole;
	json_t *nodes = cli_must(json_array());

	for (size_t i = 0; i < pool->nr_nodes; i++)
		json_array_append_new(nodes, describe_node(&pool->nodes[i]));
	return cli_must(json_pack("{sI sI sI sI sI sI so}", "page_bytes",
				  (json_int_t)pool->page_size, "pages", (json_int_t)whole->nr_pages,
				  "free_pages", (json_int_t)whole->nr_free, "surplus_pages",
				  (json_int_t)whole->nr_surplus, "promised_pages",
				  (json_int_t)whole->nr_reserved, "overcommit_pages",
				  (json_int_t)whole->nr_overcommit, "nodes", nodes));
}

static json_t *describe_mounts(const struct hp_mounts *mounts)
{
	json_t *list = cli_must(json_array());

	for (size_t i = 0; i < mounts->count; i++) {
		const struct hp_mount *mount = &mounts->list[i];
		json_t *entry;

		if (mount->type != HP_MOUNT_HUGETLBFS)
			continue;
		entry = cli_must(hp_mount_describe(mount));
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

static void print_json(const struct overview *overview)
{
	json_t *pools = cli_must(json_array());
	json_t *root = cli_must(json_pack("{so sI so so}", "pools", pools, "reserved_pages",
					  (json_int_t)overview->nr_reserved, "cgroup",
					  describe_cgroup(overview->cgroup), "mounts",
					  describe_mounts(overview->mounts)));

	for (size_t i = 0; i < overview->nr_pools; i++)
		json_array_append_new(pools, describe_pool(&overview->pools[i]));
	cli_print_json(stdout, root);
}

static void add_pool(struct table *table, const struct hp_pool_by_node *pool)
{
	const struct hp_pool *whole = &pool->whole;

	table_row(table, NULL, "%s\tall\t%ld\t%ld\t%ld\t%ld\t%ld\t",
		  hp_format_size(pool->page_size).text, whole->nr_pages, whole->nr_free,
		  whole->nr_surplus, whole->nr_reserved, whole->nr_overcommit);
	if (pool->nr_nodes < 2)
		return;
	for (size_t i = 0; i < pool->nr_nodes; i++) {
		const struct hp_node_pool *each = &pool->nodes[i];

		table_row(table, NULL, "\t%ld\t%ld\t%ld\t%ld\t", each->node, each->pool.nr_pages,
			  each->pool.nr_free, each->pool.nr_surplus);
	}
}

static void print_cgroup(const struct hp_cgroup *cgroup)
{
	if (cgroup->limit_bytes == HP_NO_LIMIT) {
		puts("Cgroup limit:  none");
		return;
	}
	printf("Cgroup limit:  %s, %s used, in ", hp_format_size(cgroup->limit_bytes).text,
	       hp_format_size(cgroup->used_bytes).text);
	cli_print_name(stdout, cgroup->file);
	putchar('\n');
}

static void print_mount(const struct hp_mount *mount)
{
	fputs("Mount:         ", stdout);
	cli_print_name(stdout, mount->path);
	printf(": %s pages, mode %04o, owner %u:%u", hp_format_size(mount->page_size).text,
	       mount->mode, mount->uid, mount->gid);
	if (mount->max_size)
		printf(", at most %s", hp_format_size(mount->max_size).text);
	printf("%s%s\n", mount->read_only ? ", read-only" : "", mount->noexec ? ", noexec" : "");
}

static void print_mounts(const struct hp_mounts *mounts)
{
	bool has_any = false;

	for (size_t i = 0; i < mounts->count; i++) {
		if (mounts->list[i].type != HP_MOUNT_HUGETLBFS)
			continue;
		print_mount(&mounts->list[i]);
		has_any = true;
	}
	if (!has_any)
		puts("Mount:         none");
}

static void print_text(const struct overview *overview)
{
	struct table table = { .alignment = "rrrrrrr" };

	if (overview->nr_pools)
		table_row(&table, NULL, "SIZE\tNODE\tPAGES\tFREE\tSURPLUS\tPROMISED\tOVERCOMMIT\t");
	else
		puts("This kernel has no huge page pools (CONFIG_HUGETLBFS).");
	for (size_t i = 0; i < overview->nr_pools; i++)
		add_pool(&table, &overview->pools[i]);
	table_print(&table, stdout);
	printf("\nReserved:      %s, by 'hugepagectl pool reserve'\n",
	       hp_format_pages(overview->nr_reserved).text);
	print_cgroup(overview->cgroup);
	print_mounts(overview->mounts);
}

void pool_show(const struct hp_host *host, const struct hp_record *record, bool as_json)
{
	long sizes[HP_MAX_PAGE_SIZES];
	struct overview overview = {
		.pools = cli_must(calloc(HP_MAX_PAGE_SIZES, sizeof(*overview.pools))),
		.nr_pools = hp_pool_sizes(host->root, sizes),
		.nr_reserved = record->nr_pages,
		.cgroup = &host->cgroup,
		.mounts = &host->mounts,
	};

	for (size_t i = 0; i < overview.nr_pools; i++)
		hp_pool_read_by_node(host->root, sizes[i], &overview.pools[i]);
	if (as_json)
		print_json(&overview);
	else
		print_text(&overview);
	free(overview.pools);
}
