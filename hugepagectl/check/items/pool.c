#include <sys/param.h>

#include "hugepagectl/check/items/checks.h"
#include "hugepagectl/plan/remedy.h"
#include "hugepagectl/plan/shortfall.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/span.h"
#include "libhp/format/format.h"

/* What to suggest without a program to count for: room for a large framework's code. */
#define SUGGESTED_PAGES 256

static void advise_pages(struct hp_check *check, const struct shortfall *shortfall)
{
	struct hp_checklist *list = &check->list;
	char *command = shortfall_command(shortfall), *owners = shortfall_name_owners(shortfall);
	bool prunes = shortfall_calls_for_prune(shortfall);

	if (!prunes && check->program && shortfall->nr_to_reserve == check->plan.nr_pages)
		hp_checklist_fix(list, "sudo %shugepagectl pool reserve --for %s", cli_bin(),
				 hp_checklist_quote(list, check->program->path));
	else
		hp_checklist_fix(list, "sudo %s", command);
	if (prunes)
		hp_checklist_why(list, "%s, and only root can remove them", owners);
	else if (check->suits_thp)
		hp_checklist_why(
			list,
			"a pool is optional here, since thp works; but only a pool has huge pages for certain");
	else
		hp_checklist_why(
			list,
			"only the pool has huge pages for certain, and lets processes share one copy");
	free(owners);
	free(command);
}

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

static void check_pages(struct hp_check *check)
{
	const struct hp_pool *pool = &check->host->pool;
	long nr_free = MIN(hp_pool_available(pool), check->nr_in_budget);
	struct shortfall shortfall = measure(check);
	struct hp_checklist *list = &check->list;

	if (!shortfall.nr_missing) {
		hp_checklist_ok(list, "pool",
				"%ld page%s of 2 MiB %s free, and your images hold %ld", nr_free,
				cli_plural(nr_free), nr_free == 1 ? "is" : "are", check->nr_cached);
		return;
	}
	if (!pool->nr_pages && !shortfall.nr_usable)
		hp_checklist_nok(list, "pool", "the pool of 2 MiB pages is empty");
	else if (nr_free && hp_sysroot_is_live(check->host->root) &&
		 !shortfall_may_use_pool(&check->settings))
		hp_checklist_nok(list, "pool",
				 "the pool was not given to libhp, so run leaves it alone");
	else if (check->plan.nr_pages)
		hp_checklist_nok(list, "pool", "%s needs %ld page%s of 2 MiB, and only %ld %s free",
				 check->program->path, check->plan.nr_pages,
				 cli_plural(check->plan.nr_pages), shortfall.nr_usable,
				 shortfall.nr_usable == 1 ? "is" : "are");
	else if (nr_free < hp_pool_available(pool))
		hp_checklist_nok(list, "pool", "the free pages of 2 MiB are outside the budget");
	else
		hp_checklist_nok(list, "pool", "all pages of 2 MiB are taken; the pool has %ld",
				 pool->nr_pages);
	advise_pages(check, &shortfall);
}

/* Frees @command. */
static void add_fix(struct hp_checklist *list, char *command)
{
	hp_checklist_fix(list, "%s", command);
	free(command);
}

/* We cannot know how much of the cgroup's other memory could be freed, so it does not count. */
static void check_memory_limit(struct hp_check *check)
{
	const struct hp_cgroup *cgroup = &check->host->cgroup;
	long needed = check->plan.nr_pages * (long)HP_HUGE_SIZE;
	struct hp_size_text limit = hp_format_size(cgroup->memory_bytes);
	struct hp_checklist *list = &check->list;

	if (cgroup->memory_bytes > needed) {
		hp_checklist_ok(list, "memory",
				"pool pages also count against the cgroup's memory.max of %s",
				limit.text);
		return;
	}
	hp_checklist_nok(list, "memory",
			 "the cgroup's memory.max of %s is too low for the pool pages", limit.text);
	add_fix(list, remedy_of_memory_limit(cgroup, check->plan.nr_pages));
	hp_checklist_why(list, "with memory_hugetlb_accounting, pool pages count against it");
}

static void check_cgroup(struct hp_check *check)
{
	const struct hp_cgroup *cgroup = &check->host->cgroup;
	long room = hp_cgroup_pages_left(cgroup);
	long nr_wanted = check->plan.nr_pages ? check->plan.nr_pages : SUGGESTED_PAGES;
	struct hp_size_text limit = hp_format_size(cgroup->limit_bytes);
	struct hp_checklist *list = &check->list;

	if (cgroup->limit_bytes == HP_NO_LIMIT) {
		hp_checklist_ok(list, "cgroup", "no limit on 2 MiB pages");
	} else if (room + check->nr_cached >= MAX(check->plan.nr_pages, 1)) {
		hp_checklist_ok(list, "cgroup", "the limit of %s leaves room for %ld page%s",
				limit.text, room, cli_plural(room));
	} else {
		hp_checklist_nok(list, "cgroup", "the limit of %s leaves room for %ld page%s only",
				 limit.text, MAX(room, 0), cli_plural(room));
		add_fix(list, remedy_of_pool_limit(cgroup, nr_wanted));
		hp_checklist_why(
			list,
			"the limit applies even if the pool has free pages; in Kubernetes it is the pod's hugepages-2Mi");
	}
}

/* Only says something where it can matter: with free pages, on several nodes. */
static void check_nodes(struct hp_checklist *list, const struct hp_host *host)
{
	long nodes[HP_MAX_NODES], nr_free = 0, allowed = -1, nr_on_allowed = 0;
	size_t nr_nodes = hp_pool_nodes(host->root, nodes);
	struct hp_pool pool;

	for (size_t i = 0; i < nr_nodes; i++) {
		if (!hp_list_has(host->allowed_nodes, nodes[i]) ||
		    hp_pool_read(host->root, HP_HUGE_SIZE, nodes[i], &pool))
			continue;
		nr_free += pool.nr_free;
		nr_on_allowed = pool.nr_pages;
		allowed = nodes[i];
	}
	if (nr_nodes < 2 || !host->pool.nr_free || allowed < 0)
		return;
	if (nr_free) {
		hp_checklist_ok(list, "numa", "the nodes that you may use have %ld free page%s",
				nr_free, cli_plural(nr_free));
		return;
	}
	hp_checklist_nok(list, "numa", "no free page is on a node that you may use (%s)",
			 host->allowed_nodes);
	hp_checklist_fix(
		list,
		"echo %ld | sudo tee /sys/devices/system/node/node%ld/hugepages/hugepages-2048kB/nr_hugepages",
		nr_on_allowed + host->pool.nr_free, allowed);
	hp_checklist_why(list, "the cpuset keeps this process from the other nodes' pages");
}

void hp_check_pool(struct hp_check *check)
{
	if (!check->needs_pool) {
		hp_checklist_ok(&check->list, "pool",
				"none was given to libhp, and none is needed: run uses shm");
		return;
	}
	if (!check->host->has_pool) {
		hp_checklist_nok(&check->list, "pool", "this kernel has no pool of 2 MiB pages");
		hp_checklist_fix(&check->list, "boot a kernel with CONFIG_HUGETLBFS");
		hp_checklist_why(&check->list, "until then only the other backends can work");
		return;
	}
	check_pages(check);
	check_cgroup(check);
	if (check->host->cgroup.memory_bytes != HP_NO_LIMIT)
		check_memory_limit(check);
	check_nodes(&check->list, check->host);
}
