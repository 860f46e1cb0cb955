#include "hugepagectl/host/pool.h"

#include <ctype.h>
#include <dirent.h>
#include <string.h>

#include "hugepagectl/host/hugetlbfs.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/string.h"

#define POOLS "/sys/kernel/mm/hugepages"
#define NODES "/sys/devices/system/node"
#define MAX_PAGE_SIZES 16

static int ascending(const void *a, const void *b)
{
	long left = *(const long *)a, right = *(const long *)b;

	return (left > right) - (left < right);
}

/* The N of each entry "@prefixN..." in @directory, ascending. Returns how many, at most @max. */
static size_t list_numbers(const char *directory, const char *prefix, long *numbers, size_t max)
{
	DIR *entries = opendir(directory);
	size_t count = 0, len = strlen(prefix);
	const struct dirent *entry;

	if (!entries)
		return 0;
	while (count < max && (entry = readdir(entries)))
		if (hp_string_starts(entry->d_name, prefix) &&
		    isdigit((unsigned char)entry->d_name[len]))
			numbers[count++] = strtol(entry->d_name + len, NULL, 10) & INT32_MAX;
	closedir(entries);
	qsort(numbers, count, sizeof(*numbers), ascending);
	return count;
}

size_t hp_pool_nodes(const char *root, long nodes[HP_MAX_NODES])
{
	return list_numbers(cli_format("%s" NODES, root), "node", nodes, HP_MAX_NODES);
}

const char *hp_pool_of_node(const char *root, long node, long page_size)
{
	return cli_format("%s" NODES "/node%ld/hugepages/hugepages-%ldkB", root, node,
			  page_size / 1024);
}

static json_t *describe_nodes(const char *root, long page_size)
{
	long nodes[HP_MAX_NODES];
	size_t nr_nodes = hp_pool_nodes(root, nodes);
	json_t *list = json_array();
	struct hp_pool pool;

	for (size_t i = 0; i < nr_nodes; i++)
		if (hp_pool_read(hp_pool_of_node(root, nodes[i], page_size), &pool))
			json_array_append_new(
				list, json_pack("{si si si si}", "node", (int)nodes[i], "pages",
						(int)pool.nr_pages, "free_pages", (int)pool.nr_free,
						"surplus_pages", (int)pool.nr_surplus));
	return list;
}

/* The huge page sizes in bytes, ascending. Returns how many. */
static size_t list_sizes(const char *root, long sizes[MAX_PAGE_SIZES])
{
	size_t count = hp_sysroot_is_live(root) ? hp_hugetlbfs_sizes(sizes, MAX_PAGE_SIZES) : 0;

	qsort(sizes, count, sizeof(*sizes), ascending);
	if (count)
		return count;
	count = list_numbers(cli_format("%s" POOLS, root), "hugepages-", sizes, MAX_PAGE_SIZES);
	for (size_t i = 0; i < count; i++)
		sizes[i] *= 1024;
	return count;
}

json_t *hp_pools_describe(const char *root)
{
	long sizes[MAX_PAGE_SIZES];
	size_t count = list_sizes(root, sizes);
	json_t *list = json_array();
	struct hp_pool pool;

	for (size_t i = 0; i < count; i++) {
		hp_pool_read(cli_format("%s" POOLS "/hugepages-%ldkB", root, sizes[i] / 1024),
			     &pool);
		json_array_append_new(list,
				      json_pack("{sI si si si si si so}", "page_bytes",
						(json_int_t)sizes[i], "pages", (int)pool.nr_pages,
						"free_pages", (int)pool.nr_free, "surplus_pages",
						(int)pool.nr_surplus, "promised_pages",
						(int)pool.nr_reserved, "overcommit_pages",
						(int)pool.nr_overcommit, "nodes",
						describe_nodes(root, sizes[i])));
	}
	return list;
}
