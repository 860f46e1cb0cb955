#include <sys/param.h>

#include "hugepagectl/check/items/checks.h"
#include "hugepagectl/plan/shortfall.h"
#include "libhp/format/format.h"

/* What to suggest without a program to count for: room for a large framework's code. */
#define SUGGESTED_PAGES 256

/* Without a program, one page is enough to pass, and the advice is for a large framework. */
static struct shortfall measure(const struct hp_check *check)
{
	struct plan plan = check->plan;
	struct shortfall shortfall;

	plan.nr_pages = MAX(plan.nr_pages, 1);
	shortfall = shortfall_measure(check->host, &check->settings, &plan);
	if (check->plan.nr_pages || !shortfall.nr_missing)
		return shortfall;
	shortfall.nr_to_reserve += SUGGESTED_PAGES - 1;
	shortfall.nr_missing = !check->nr_cached;
	return shortfall;
}

static const char *describe_lack(const struct hp_check *check, long nr_free, long nr_usable)
{
	const struct hp_pool *pool = &check->host->pool;

	if (!pool->nr_pages && !nr_usable)
		return "the pool of 2 MiB pages is empty";
	if (nr_free && check->is_live && !shortfall_may_use_pool(&check->settings))
		return "the pool was not given to libhp, so run leaves it alone";
	if (check->plan.nr_pages)
		return cli_format("%s needs %ld page%s of 2 MiB, and only %ld %s free",
				  check->program.path, check->plan.nr_pages,
				  cli_plural(check->plan.nr_pages), nr_usable,
				  nr_usable == 1 ? "is" : "are");
	if (nr_free < hp_pool_available(pool))
		return "the free pages of 2 MiB are outside the budget";
	return cli_format("all pages of 2 MiB are taken; the pool has %ld", pool->nr_pages);
}

static void check_pages(struct hp_check *check)
{
	long nr_free = MIN(hp_pool_available(&check->host->pool), check->nr_in_budget);
	struct shortfall shortfall = measure(check);
	const char *fix = cli_format("sudo %s", shortfall_command(&shortfall));

	if (!shortfall.nr_missing) {
		hp_check_ok(check, "pool", "%ld page%s of 2 MiB %s free, and your images hold %ld",
			    nr_free, cli_plural(nr_free), nr_free == 1 ? "is" : "are",
			    check->nr_cached);
		return;
	}
	check->fixes[HP_POOL_EMPTY] = check->fixes[HP_POOL_SHORT] = check->fixes[HP_OVER_BUDGET] =
		check->fixes[HP_SHM_UNSUPPORTED] = fix;
	hp_check_add(check, "pool", describe_lack(check, nr_free, shortfall.nr_usable), fix,
		     shortfall.prunable ?: "only the pool has huge pages for certain");
}

static void check_cgroup(struct hp_check *check)
{
	struct hp_limit limit = check->host->pool_limit;
	long room = MAX(hp_limit_pages_left(limit), 0);
	const char *summary =
		!limit.file ? "no limit on 2 MiB pages" :
			      cli_format("the limit of %s leaves room for %ld page%s",
					 hp_format_size(limit.bytes).text, room, cli_plural(room));

	if (room < MAX(check->plan.nr_pages, 1) - check->nr_cached)
		check->fixes[HP_CGROUP_LIMIT] = remedy_of_limit(
			limit.file, limit.used_bytes, check->plan.nr_pages ?: SUGGESTED_PAGES);
	hp_check_add(
		check, "cgroup", summary, check->fixes[HP_CGROUP_LIMIT],
		"the limit applies even if the pool has free pages; in Kubernetes it is the pod's hugepages-2Mi");
}

/* We cannot know how much of the cgroup's other memory could be freed, so it does not count. */
static void check_memory_limit(struct hp_check *check)
{
	struct hp_limit limit = check->host->memory_limit;
	bool fits = limit.bytes > check->plan.nr_pages * (long)HP_HUGE_SIZE;

	hp_check_add(check, "memory",
		     cli_format("pool pages also count against the cgroup's memory.max of %s",
				hp_format_size(limit.bytes).text),
		     fits ? NULL : remedy_of_limit(limit.file, limit.bytes, check->plan.nr_pages),
		     "that limit is too low for the pool pages");
}

/* Only says something where it can matter: with free pages, on several nodes. */
static void check_nodes(struct hp_check *check)
{
	const struct hp_host *host = check->host;
	long nodes[HP_MAX_NODES], nr_free = 0;
	size_t nr_nodes = hp_pool_nodes(host->root, nodes);
	const char *fix = NULL;
	struct hp_pool pool;
	char allowed[256];

	hp_sysroot_field(host->root, "/proc/self/status", "Mems_allowed_list:", allowed,
			 sizeof(allowed));
	for (size_t i = 0; i < nr_nodes; i++) {
		if (!hp_list_has(allowed, nodes[i]) ||
		    !hp_pool_read(hp_pool_of_node(host->root, nodes[i], HP_HUGE_SIZE), &pool))
			continue;
		nr_free += pool.nr_free;
		fix = cli_format("echo %ld | sudo tee %s/nr_hugepages",
				 pool.nr_pages + host->pool.nr_free,
				 hp_pool_of_node(HP_LIVE, nodes[i], HP_HUGE_SIZE));
	}
	if (nr_nodes > 1 && host->pool.nr_free && fix)
		hp_check_add(check, "numa",
			     cli_format("the nodes that you may use (%s) have %ld free page%s",
					*allowed ? allowed : "all", nr_free, cli_plural(nr_free)),
			     nr_free ? NULL : fix,
			     "the cpuset keeps this process from the other nodes' pages");
}

void hp_check_pool(struct hp_check *check)
{
	if (!check->needs_pool) {
		hp_check_ok(check, "pool",
			    "none was given to libhp, and none is needed: run uses shm");
	} else if (!check->host->has_pool) {
		hp_check_add(check, "pool", "this kernel has no pool of 2 MiB pages",
			     "boot a kernel with CONFIG_HUGETLBFS",
			     "until then only the other backends can work");
	} else {
		check_pages(check);
		check_cgroup(check);
		if (check->host->memory_limit.file)
			check_memory_limit(check);
		check_nodes(check);
	}
}
