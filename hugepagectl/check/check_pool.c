#include <sys/param.h>

#include "hugepagectl/check/checks.h"
#include "hugepagectl/host/record.h"
#include "libhp/base/span.h"
#include "libhp/format/format.h"

/* What to suggest without a program to count for: room for a large framework's code. */
#define SUGGESTED_PAGES 256
#define MIB_A_PAGE 2

/* `reserve` takes the size of the whole reservation, so what it holds already is added in. */
static void advise_reserving(struct hp_check *check, long nr_missing)
{
	struct hp_record record;

	hp_record_read(check->host, &record);
	if (check->nr_needed && nr_missing == check->nr_needed && !record.nr_pages)
		hp_checklist_fix(&check->list, "sudo hugepagectl pool reserve --for %s",
				 hp_checklist_quote(&check->list, check->program->path));
	else
		hp_checklist_fix(&check->list, "sudo hugepagectl pool reserve %ldM",
				 (record.nr_pages + nr_missing) * MIB_A_PAGE);
	hp_checklist_why(
		&check->list,
		"only the pool has huge pages for certain, and lets processes share one copy");
}

static void check_pages(struct hp_check *check)
{
	const struct hp_pool *pool = &check->host->pool;
	long nr_free = MIN(hp_pool_available(pool), check->nr_in_budget),
	     nr_usable = nr_free + check->nr_cached;
	struct hp_checklist *list = &check->list;

	if (nr_usable >= MAX(check->nr_needed, 1)) {
		hp_checklist_ok(list, "pool",
				"%ld pages of 2 MiB are free, and %ld hold your images", nr_free,
				check->nr_cached);
		return;
	}
	if (!pool->nr_pages && !nr_usable)
		hp_checklist_nok(list, "pool", "the pool of 2 MiB pages is empty");
	else if (!check->nr_needed && nr_free < hp_pool_available(pool))
		hp_checklist_nok(list, "pool", "the free pages of 2 MiB are outside the budget");
	else if (!check->nr_needed)
		hp_checklist_nok(list, "pool", "all %ld pages of 2 MiB are taken", pool->nr_pages);
	else
		hp_checklist_nok(list, "pool", "%ld pages of 2 MiB are to be had, and %s needs %ld",
				 nr_usable, check->program->path, check->nr_needed);
	advise_reserving(check, check->nr_needed ? check->nr_needed - nr_usable : SUGGESTED_PAGES);
}

static void check_cgroup(struct hp_check *check)
{
	const struct hp_cgroup *cgroup = &check->host->cgroup;
	long room = (cgroup->limit_bytes - cgroup->used_bytes) / (long)HP_HUGE_SIZE;
	long nr_wanted = check->nr_needed ? check->nr_needed : SUGGESTED_PAGES;
	struct hp_size_text limit = hp_format_size(cgroup->limit_bytes);
	struct hp_checklist *list = &check->list;

	if (cgroup->limit_bytes == HP_NO_LIMIT) {
		hp_checklist_ok(list, "cgroup", "no limit on 2 MiB pages");
	} else if (room + check->nr_cached >= MAX(check->nr_needed, 1)) {
		hp_checklist_ok(list, "cgroup", "the limit of %s leaves room for %ld pages",
				limit.text, room);
	} else {
		hp_checklist_nok(list, "cgroup", "the limit of %s leaves room for %ld pages only",
				 limit.text, MAX(room, 0));
		hp_checklist_fix(list, "echo %ldM | sudo tee %s",
				 (cgroup->used_bytes / (long)HP_HUGE_SIZE + nr_wanted) * MIB_A_PAGE,
				 hp_checklist_quote(list, cgroup->file));
		hp_checklist_why(
			list,
			"the limit holds however full the pool is; in Kubernetes it is the pod's hugepages-2Mi");
	}
}

/* Only says something where it can matter: with free pages, on several nodes. */
static void check_nodes(struct hp_checklist *list, const struct hp_host *host)
{
	long nodes[HP_MAX_NODES], nr_free = 0, allowed = -1, nr_on_allowed = 0;
	size_t nr_nodes = hp_pool_nodes(host->root, nodes);
	struct hp_pool pool;

	for (size_t i = 0; i < nr_nodes; i++) {
		if (!hp_nodes_have(host->allowed_nodes, nodes[i]) ||
		    hp_pool_read(host->root, HP_HUGE_SIZE, nodes[i], &pool))
			continue;
		nr_free += pool.nr_free;
		nr_on_allowed = pool.nr_pages;
		allowed = nodes[i];
	}
	if (nr_nodes < 2 || !host->pool.nr_free || allowed < 0)
		return;
	if (nr_free) {
		hp_checklist_ok(list, "numa", "%ld free pages are on nodes that you may use",
				nr_free);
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
	if (!check->host->has_pool) {
		hp_checklist_nok(&check->list, "pool", "this kernel has no pool of 2 MiB pages");
		hp_checklist_fix(&check->list, "boot a kernel with CONFIG_HUGETLBFS");
		hp_checklist_why(&check->list,
				 "until then only the thp and copy backends can work");
		return;
	}
	check_pages(check);
	check_cgroup(check);
	check_nodes(&check->list, check->host);
}
