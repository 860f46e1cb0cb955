#include "hugepagectl/host/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "hugepagectl/host/hugetlbfs.h"
#include "libhp/base/span.h"

#define POOLS "/sys/kernel/mm/hugepages"
#define NODES "/sys/devices/system/node"

struct directory {
	char path[128];
};

static struct directory directory_of(long page_size, long node)
{
	struct directory directory;

	if (node == HP_ALL_NODES)
		snprintf(directory.path, sizeof(directory.path), POOLS "/hugepages-%ldkB",
			 page_size / 1024);
	else
		snprintf(directory.path, sizeof(directory.path),
			 NODES "/node%ld/hugepages/hugepages-%ldkB", node, page_size / 1024);
	return directory;
}

size_t hp_pool_sizes(const char *root, long sizes[HP_MAX_PAGE_SIZES])
{
	int count = hp_sysroot_is_live(root) ? hp_hugetlbfs_sizes(sizes, HP_MAX_PAGE_SIZES) : 0;

	if (count) {
		hp_numbers_sort(sizes, count);
		return count;
	}
	count = (int)hp_sysroot_list(root, POOLS, "hugepages-", sizes, HP_MAX_PAGE_SIZES);
	for (int i = 0; i < count; i++)
		if (__builtin_mul_overflow(sizes[i], 1024, &sizes[i]))
			return i;
	return count;
}

size_t hp_pool_nodes(const char *root, long nodes[HP_MAX_NODES])
{
	return hp_sysroot_list(root, NODES, "node", nodes, HP_MAX_NODES);
}

/* 0 when it is missing. The cap, far above any real pool, keeps sums and byte sizes in range. */
static long counter(const char *root, const struct directory *directory, const char *name)
{
	long number = hp_sysroot_number(root, "%s/%s_hugepages", directory->path, name);

	return number < 0 ? 0 : number > INT32_MAX ? INT32_MAX : number;
}

int hp_pool_read(const char *root, long page_size, long node, struct hp_pool *pool)
{
	struct directory directory = directory_of(page_size, node);

	*pool = (struct hp_pool){ 0 };
	if (hp_sysroot_number(root, "%s/nr_hugepages", directory.path) < 0)
		return -ENOENT;
	pool->nr_surplus = counter(root, &directory, "surplus");
	/* Reading nr_hugepages counts the surplus pages, though writing it does not. */
	pool->nr_pages = counter(root, &directory, "nr") - pool->nr_surplus;
	pool->nr_free = counter(root, &directory, "free");
	pool->nr_reserved = counter(root, &directory, "resv");
	pool->nr_overcommit = counter(root, &directory, "nr_overcommit");
	return 0;
}

int hp_pool_read_by_node(const char *root, long page_size, struct hp_pool_by_node *pool)
{
	long nodes[HP_MAX_NODES];
	size_t nr_nodes = hp_pool_nodes(root, nodes);

	pool->page_size = page_size;
	pool->nr_nodes = 0;
	for (size_t i = 0; i < nr_nodes; i++) {
		struct hp_node_pool *next = &pool->nodes[pool->nr_nodes];

		next->node = nodes[i];
		if (!hp_pool_read(root, page_size, nodes[i], &next->pool))
			pool->nr_nodes++;
	}
	return hp_pool_read(root, page_size, HP_ALL_NODES, &pool->whole);
}

int hp_pool_resize(long node, long nr_pages)
{
	char path[160];
	int fd, err = 0;

	snprintf(path, sizeof(path), "%s/nr_hugepages", directory_of(HP_HUGE_SIZE, node).path);
	fd = open(path, O_WRONLY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	if (dprintf(fd, "%ld\n", nr_pages) < 0)
		err = -errno;
	close(fd);
	return err;
}
