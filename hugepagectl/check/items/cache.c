#include "hugepagectl/check/items/checks.h"
#include "hugepagectl/host/hugetlbfs.h"
#include "libhp/base/sys.h"
#include "libhp/format/format.h"

/* A directory for images. */
struct cache_place {
	const struct hp_host *host;
	const char *directory; /* NULL when there is none */
	const char *variable;  /* that names it, or NULL */
	struct hp_fitness fitness;
};

static const char *const faults[] = {
	[HP_MOUNT_WRONG_TYPE] = "is not a directory on hugetlbfs or tmpfs",
	[HP_MOUNT_WRONG_PAGE_SIZE] = "has pages of another size than 2 MiB",
	[HP_MOUNT_NOEXEC] = "is mounted noexec",
	[HP_MOUNT_READ_ONLY] = "is mounted read-only",
	[HP_MOUNT_NOT_WRITABLE] = "is not writable for you",
};

static struct hp_fitness judge(const struct hp_host *host, const char *directory)
{
	return hp_sysroot_is_live(host->root) ?
		       hp_mount_judge_directory(directory) :
		       hp_mount_judge(hp_mounts_find(&host->mounts, directory));
}

/* Keeps the first usable mount, and until then the first with 2 MiB pages. */
static bool try_mount(const char *path, void *context)
{
	struct cache_place *best = context;
	struct hp_fitness fitness = judge(best->host, path);

	if (fitness.backend == HP_POOL && (!fitness.fault || !best->directory))
		*best = (struct cache_place){ best->host, path, NULL, fitness };
	return !fitness.fault && fitness.backend == HP_POOL;
}

static bool try_table(void *context)
{
	const struct hp_mounts *mounts = &((struct cache_place *)context)->host->mounts;

	for (size_t i = 0; i < mounts->count; i++)
		if (try_mount(mounts->list[i].path, context))
			return true;
	return false;
}

/* HUGETLB_PATH counts because `run` turns it into HUGEPAGE_CACHE. */
static struct cache_place find_place(const struct hp_check *check)
{
	struct cache_place place = { check->host, check->settings.cache,
				     .variable = "HUGEPAGE_CACHE" };

	if (!place.directory && check->is_live && (place.directory = hp_hugetlbfs_named_mount()))
		place.variable = "HUGETLB_PATH";
	if (place.directory) {
		place.fitness = judge(check->host, place.directory);
	} else {
		place.variable = NULL;
		hp_cache_search(try_mount, try_table, &place);
	}
	return place;
}

/* The user's own directory is made on first use, so it may be missing. */
static bool is_own_directory_safe(const char *directory)
{
	int mount = hp_sys_open(AT_FDCWD, directory, O_PATH | O_DIRECTORY);
	struct stat own;
	bool is_safe = lstat(hp_mount_own_directory(directory), &own) ||
		       hp_cache_is_trusted(&own, geteuid(), mount);

	hp_sys_close(mount);
	return is_safe;
}

static void check_room(struct hp_check *check, const char *directory, const char *move)
{
	char real[PATH_MAX];
	const struct hp_mount *mount =
		hp_mounts_find(&check->host->mounts,
			       check->is_live && realpath(directory, real) ? real : directory);
	const char *raise = remedy_of_cache_max(&check->settings, check->plan.nr_shared_pages);
	size_t needed = check->plan.nr_shared_pages * HP_HUGE_SIZE;
	const char *need = cli_format("and the program needs %s", hp_format_size(needed).text);

	if (check->is_live)
		check->nr_cached = hp_mount_pages(hp_mount_own_directory(directory)) +
				   hp_mount_pages(cli_format("%s/" HP_CACHE_FOR_ALL, directory));
	if (mount && mount->max_size && mount->max_size < needed)
		hp_check_add(check, "mount",
			     cli_format("%s holds %s at most, %s", directory,
					hp_format_size(mount->max_size).text, need),
			     move, "the size= of a hugetlbfs mount cannot be changed");
	else if (raise)
		hp_check_add(check, "mount",
			     cli_format("your images are limited to %s, %s",
					hp_format_size(check->settings.cache_max).text, need),
			     raise, "code that does not fit under the limit stays on small pages");
	else
		hp_check_ok(check, "mount",
			    "%s has 2 MiB pages, and you may write and execute there", directory);
}

void hp_check_cache(struct hp_check *check)
{
	const char *why =
		"without a usable mount, each process fills a copy of its own and starts slowly";
	struct cache_place place = find_place(check);
	const char *directory = place.directory, *variable = place.variable;
	const char *move =
		variable ? cli_format("unset %s", variable) : remedy_of_no_mount("sudo ");
	enum hp_mount_fault fault = place.fitness.fault;
	bool is_shm = place.fitness.backend == HP_SHM;

	if (!is_shm && (!check->host->has_pool || (!check->needs_pool && !variable)))
		return;
	if (!directory)
		hp_check_add(check, "mount", "there is no hugetlbfs mount with 2 MiB pages", move,
			     why);
	/* A kubelet mounts volumes so. /dev/hugepages is the system's, so we advise no chmod. */
	else if (variable && fault == HP_MOUNT_NOT_WRITABLE)
		hp_check_add(
			check, "mount", cli_format("%s=%s %s", variable, directory, faults[fault]),
			cli_format("sudo chmod 1777 %s", cli_quote(directory)),
			"each user needs a directory there; in Kubernetes, set the pod's fsGroup instead");
	else if (fault)
		hp_check_add(check, "mount",
			     cli_format("%s%s%s %s", variable ?: "", variable ? "=" : "", directory,
					faults[fault]),
			     move, why);
	else if (check->is_live && !is_own_directory_safe(directory))
		hp_check_add(
			check, "mount",
			cli_format("%s is not a directory for you alone",
				   hp_mount_own_directory(directory)),
			cli_format("sudo rm -r %s", cli_quote(hp_mount_own_directory(directory))),
			"code that somebody else could have written is never mapped");
	else if (is_shm)
		hp_check_ok(check, "mount", "%s is on tmpfs, so processes share their shm images",
			    directory);
	else
		check_room(check, directory, move);
}
