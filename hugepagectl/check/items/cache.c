#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hugepagectl/check/items/checks.h"
#include "hugepagectl/host/hugetlbfs.h"
#include "libhp/base/span.h"
#include "libhp/base/sys.h"
#include "libhp/cache/cache.h"
#include "libhp/format/format.h"

/* A directory for images, and the hugetlbfs mount that it is on, or NULL. */
struct cache_place {
	const char *directory;
	const struct hp_mount *mount;
	const char *variable; /* that names it, or NULL */
};

static const struct hp_mount *mount_of(const struct hp_host *host, const char *directory)
{
	const struct hp_mount *best = NULL;
	char real[PATH_MAX];

	if (hp_sysroot_is_live(host->root))
		directory = realpath(directory, real);
	for (size_t i = 0; directory && i < host->mounts.count; i++) {
		const struct hp_mount *mount = &host->mounts.list[i];
		size_t len = strlen(mount->path);

		if (mount->type == HP_MOUNT_HUGETLBFS && !strncmp(directory, mount->path, len) &&
		    (!directory[len] || directory[len] == '/') &&
		    (!best || len > strlen(best->path)))
			best = mount;
	}
	return best;
}

struct own_directory {
	char path[PATH_MAX + 32];
};

static struct own_directory own_directory(const char *directory)
{
	struct own_directory own;

	snprintf(own.path, sizeof(own.path), "%s/" HP_CACHE_PREFIX "%u", directory, geteuid());
	return own;
}

static bool may_write(const char *directory)
{
	return !access(directory, W_OK | X_OK) ||
	       !access(own_directory(directory).path, W_OK | X_OK);
}

static bool is_writable(const struct hp_host *host, struct cache_place place)
{
	const struct hp_mount *mount = place.mount;
	int shift = mount->uid == geteuid() ? 6 : mount->gid == getegid() ? 3 : 0;

	if (hp_sysroot_is_live(host->root))
		return may_write(place.directory);
	return geteuid() == 0 || (mount->mode >> shift & (W_OK | X_OK)) == (W_OK | X_OK);
}

static const char not_writable[] = "is not writable for you";

/* What is wrong with @place, as a phrase; NULL when nothing is. */
static const char *fault_of(const struct hp_host *host, struct cache_place place)
{
	if (!place.mount)
		return "is not a directory on hugetlbfs or tmpfs";
	if (place.mount->page_size != HP_HUGE_SIZE)
		return "has pages of another size than 2 MiB";
	if (place.mount->noexec)
		return "is mounted noexec";
	if (place.mount->read_only)
		return "is mounted read-only";
	return is_writable(host, place) ? NULL : not_writable;
}

struct search {
	const struct hp_host *host;
	struct cache_place best;
};

/* Keeps the first usable mount, and until then the first with 2 MiB pages. */
static bool try_mount(const char *path, void *context)
{
	struct search *search = context;
	struct cache_place place = { path, mount_of(search->host, path), NULL };
	bool is_usable = !fault_of(search->host, place);

	if (is_usable ||
	    (!search->best.mount && place.mount && place.mount->page_size == HP_HUGE_SIZE))
		search->best = place;
	return is_usable;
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
	struct hp_checklist *list = &check->list;
	struct own_directory own = own_directory(directory);
	struct stat status;

	if (!hp_sysroot_is_live(check->host->root))
		return true;
	check->nr_cached = count_pages_for_all(directory);
	if (lstat(own.path, &status))
		return true;
	if (is_trusted(&status, directory)) {
		check->nr_cached += hp_mount_pages(own.path);
		return true;
	}
	hp_checklist_nok(list, "mount", "%s is not a directory for you alone", own.path);
	hp_checklist_fix(list, "sudo rm -r %s", hp_checklist_quote(list, own.path));
	hp_checklist_why(list, "code that somebody else could have written is never mapped");
	return false;
}

static void advise_other_place(struct hp_checklist *list, struct cache_place place)
{
	if (place.variable)
		hp_checklist_fix(list, "unset %s", place.variable);
	else
		hp_checklist_fix(list,
				 "sudo hugepagectl pool reserve 0  # any size mounts the cache");
}

static void check_room(struct hp_check *check, struct cache_place place)
{
	size_t needed = check->plan.nr_shared_pages * HP_HUGE_SIZE,
	       max_size = place.mount->max_size;
	struct hp_checklist *list = &check->list;

	if (max_size && max_size < needed) {
		hp_checklist_nok(list, "mount", "%s holds %s at most, and the program needs %s",
				 place.directory, hp_format_size(max_size).text,
				 hp_format_size(needed).text);
		advise_other_place(list, place);
		hp_checklist_why(list, "the size= of a hugetlbfs mount cannot be changed");
	} else if (check->settings.cache_max < needed) {
		hp_checklist_nok(list, "mount",
				 "your images are limited to %s, and the program needs %s",
				 hp_format_size(check->settings.cache_max).text,
				 hp_format_size(needed).text);
		hp_checklist_fix(list, "export HUGEPAGE_CACHE_MAX=%zuM", needed >> 20);
		hp_checklist_why(list,
				 "code that does not fit under the limit stays on small pages");
	} else {
		hp_checklist_ok(list, "mount",
				"%s has 2 MiB pages, and you may write and execute there",
				place.directory);
	}
}

/* HUGETLB_PATH counts because `run` turns it into HUGEPAGE_CACHE. */
static struct cache_place find_place(const struct hp_check *check)
{
	const struct hp_host *host = check->host;
	const char *own = check->settings.cache;
	const char *theirs = hp_sysroot_is_live(host->root) ? hp_hugetlbfs_named_mount() : NULL;

	if (own)
		return (struct cache_place){ own, mount_of(host, own), "HUGEPAGE_CACHE" };
	if (theirs)
		return (struct cache_place){ theirs, mount_of(host, theirs), "HUGETLB_PATH" };
	return default_place(host);
}

static void add_fault(struct hp_checklist *list, struct cache_place place, const char *fault)
{
	if (place.variable)
		hp_checklist_nok(list, "mount", "%s=%s %s", place.variable, place.directory, fault);
	else if (place.directory)
		hp_checklist_nok(list, "mount", "%s %s", place.directory, fault);
	else
		hp_checklist_nok(list, "mount", "there is no hugetlbfs mount with 2 MiB pages");
	/* That is how a kubelet mounts it. /dev/hugepages belongs to the system, so it stays as it
	 * is. */
	if (place.variable && fault == not_writable) {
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

/* False unless HUGEPAGE_CACHE is on tmpfs. */
static bool check_shm_cache(struct hp_check *check)
{
	const char *directory =
		hp_sysroot_is_live(check->host->root) ? check->settings.cache : NULL;
	int mount = directory ? hp_sys_open(AT_FDCWD, directory, O_PATH | O_DIRECTORY) : -1;
	struct cache_place place = { directory, NULL, "HUGEPAGE_CACHE" };
	bool is_tmpfs = hp_cache_backend(mount) == HP_SHM, is_fit = hp_cache_is_fit(mount, HP_SHM);

	hp_sys_close(mount);
	if (!directory || !is_tmpfs)
		return false;
	if (!is_fit)
		add_fault(&check->list, place, "is mounted noexec");
	else if (!may_write(directory))
		add_fault(&check->list, place, not_writable);
	else if (check_own_directory(check, directory))
		hp_checklist_ok(&check->list, "mount",
				"%s is on tmpfs, so processes share their shm images", directory);
	check->nr_cached = 0;
	return true;
}

void hp_check_cache(struct hp_check *check)
{
	struct cache_place place = find_place(check);
	const char *fault = fault_of(check->host, place);

	if (check_shm_cache(check) || !check->host->has_pool ||
	    (!check->needs_pool && !place.variable))
		return;
	if (!place.mount || fault)
		add_fault(&check->list, place, fault);
	else if (check_own_directory(check, place.directory))
		check_room(check, place);
}
