#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hugepagectl/check/items/checks.h"
#include "hugepagectl/host/fitness.h"
#include "hugepagectl/host/hugetlbfs.h"
#include "hugepagectl/plan/remedy.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/span.h"
#include "libhp/base/sys.h"
#include "libhp/cache/cache.h"
#include "libhp/format/format.h"

/* A directory for images. */
struct cache_place {
	const char *directory; /* NULL when there is none */
	const char *variable;  /* that names it, or NULL */
	struct hp_fitness fitness;
};

struct search {
	const struct hp_host *host;
	struct cache_place best;
};

/* Keeps the first usable mount, and until then the first with 2 MiB pages. */
static bool try_mount(const char *path, void *context)
{
	struct search *search = context;
	struct hp_fitness fitness = fitness_of(search->host, path);

	if (fitness.backend != HP_POOL)
		return false;
	if (!fitness.fault || !search->best.directory)
		search->best = (struct cache_place){ path, NULL, fitness };
	return !fitness.fault;
}

static bool try_table(void *context)
{
	const struct hp_mounts *mounts = &((struct search *)context)->host->mounts;

	for (size_t i = 0; i < mounts->count; i++)
		if (try_mount(mounts->list[i].path, context))
			return true;
	return false;
}

static struct cache_place default_place(const struct hp_host *host)
{
	struct search search = { .host = host };

	hp_cache_search(try_mount, try_table, &search);
	return search.best;
}

static long count_pages_for_all(const char *directory)
{
	char path[PATH_MAX + sizeof(HP_CACHE_FOR_ALL)];

	snprintf(path, sizeof(path), "%s/" HP_CACHE_FOR_ALL, directory);
	return hp_mount_pages(path);
}

static bool is_trusted(const struct stat *own, const char *directory)
{
	int mount = hp_sys_open(AT_FDCWD, directory, O_PATH | O_DIRECTORY);
	bool trusts = hp_cache_is_trusted(own, geteuid(), mount);

	hp_sys_close(mount);
	return trusts;
}

/* The user's own directory is made on first use, so it may be missing. */
static bool check_own_directory(struct hp_check *check, const char *directory)
{
	char *own = fitness_own_directory(directory);
	struct hp_checklist *list = &check->list;
	struct stat status;
	bool is_fine = lstat(own, &status) || is_trusted(&status, directory);

	check->nr_cached = count_pages_for_all(directory) + (is_fine ? hp_mount_pages(own) : 0);
	if (!is_fine) {
		hp_checklist_nok(list, "mount", "%s is not a directory for you alone", own);
		hp_checklist_fix(list, "sudo rm -r %s", hp_checklist_quote(list, own));
		hp_checklist_why(list,
				 "code that somebody else could have written is never mapped");
	}
	free(own);
	return is_fine;
}

static void advise_other_place(struct hp_checklist *list, struct cache_place place)
{
	char *command =
		place.variable ? cli_text("unset %s", place.variable) : remedy_of_no_mount("sudo ");

	hp_checklist_fix(list, "%s", command);
	free(command);
}

static void check_room(struct hp_check *check, struct cache_place place)
{
	const struct hp_mount *mount = fitness_mount_of(check->host, place.directory);
	size_t needed = check->plan.nr_shared_pages * HP_HUGE_SIZE,
	       max_size = mount ? mount->max_size : 0;
	char *raise = remedy_of_cache_max(&check->settings, check->plan.nr_shared_pages);
	struct hp_checklist *list = &check->list;

	if (max_size && max_size < needed) {
		hp_checklist_nok(list, "mount", "%s holds %s at most, and the program needs %s",
				 place.directory, hp_format_size(max_size).text,
				 hp_format_size(needed).text);
		advise_other_place(list, place);
		hp_checklist_why(list, "the size= of a hugetlbfs mount cannot be changed");
	} else if (raise) {
		hp_checklist_nok(list, "mount",
				 "your images are limited to %s, and the program needs %s",
				 hp_format_size(check->settings.cache_max).text,
				 hp_format_size(needed).text);
		hp_checklist_fix(list, "%s", raise);
		hp_checklist_why(list,
				 "code that does not fit under the limit stays on small pages");
	} else {
		hp_checklist_ok(list, "mount",
				"%s has 2 MiB pages, and you may write and execute there",
				place.directory);
	}
	free(raise);
}

/* HUGETLB_PATH counts because `run` turns it into HUGEPAGE_CACHE. */
static struct cache_place find_place(const struct hp_check *check)
{
	const struct hp_host *host = check->host;
	const char *own = check->settings.cache;
	const char *theirs = hp_sysroot_is_live(host->root) ? hp_hugetlbfs_named_mount() : NULL;

	if (own)
		return (struct cache_place){ own, "HUGEPAGE_CACHE", fitness_of(host, own) };
	if (theirs)
		return (struct cache_place){ theirs, "HUGETLB_PATH", fitness_of(host, theirs) };
	return default_place(host);
}

static void add_fault(struct hp_checklist *list, struct cache_place place)
{
	const char *fault = fitness_fault_text(place.fitness.fault);

	if (place.variable)
		hp_checklist_nok(list, "mount", "%s=%s %s", place.variable, place.directory, fault);
	else if (place.directory)
		hp_checklist_nok(list, "mount", "%s %s", place.directory, fault);
	else
		hp_checklist_nok(list, "mount", "there is no hugetlbfs mount with 2 MiB pages");
	/* A kubelet mounts volumes so. /dev/hugepages is the system's, so we advise no chmod. */
	if (place.variable && place.fitness.fault == HP_MOUNT_NOT_WRITABLE) {
		hp_checklist_fix(list, "sudo chmod 1777 %s",
				 hp_checklist_quote(list, place.directory));
		hp_checklist_why(
			list,
			"each user needs a directory there; in Kubernetes, set the pod's fsGroup instead");
		return;
	}
	advise_other_place(list, place);
	hp_checklist_why(
		list,
		"without a usable mount, each process fills a copy of its own and starts slowly");
}

void hp_check_cache(struct hp_check *check)
{
	struct cache_place place = find_place(check);
	bool is_shm = place.fitness.backend == HP_SHM;

	if (!is_shm && (!check->host->has_pool || (!check->needs_pool && !place.variable)))
		return;
	if (!place.directory || place.fitness.fault) {
		add_fault(&check->list, place);
		return;
	}
	if (hp_sysroot_is_live(check->host->root) && !check_own_directory(check, place.directory))
		return;
	if (is_shm) {
		hp_checklist_ok(&check->list, "mount",
				"%s is on tmpfs, so processes share their shm images",
				place.directory);
		check->nr_cached = 0;
	} else {
		check_room(check, place);
	}
}
