#include "hugepagectl/attach/owner.h"

#include <grp.h>
#include <string.h>

#include "hugepagectl/host/mounts.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/sys.h"
#include "libhp/cache/cache.h"

struct search {
	struct owner *owner;
	const struct remote *remote;
	struct hp_settings settings;
	enum hp_backend backend;
};

/* Whether the real, effective, saved and filesystem ids in @line are the same. */
static bool has_one_id(const char *line, unsigned int *id)
{
	char *rest;

	*id = strtoul(line, &rest, 10);
	for (int i = 1; i < 4; i++)
		if (strtoul(rest, &rest, 10) != *id)
			return false;
	return *line;
}

/*
 * Whoever can write to a cache can put code into the processes that use it. That is nothing new
 * only if the user could debug the process anyway. The kernel gives root the files in /proc of a
 * process that its own user may not debug.
 */
static bool is_plain_process(struct owner *owner, const struct remote *remote)
{
	struct proc_status status;
	struct stat st;

	proc_status_read(remote->pid, remote->thread, &status);
	if (!has_one_id(proc_status_text(&status, "Uid"), &owner->uid) ||
	    !has_one_id(proc_status_text(&status, "Gid"), &owner->gid) ||
	    fstat(remote->memory, &st) || st.st_uid != owner->uid)
		return false;
	return !owner->uid || !strtoull(proc_status_text(&status, "CapPrm"), NULL, 16);
}

static bool try_mount(const char *path, void *context)
{
	struct search *search = context;
	struct owner *owner = search->owner;
	enum hp_reason reason;
	int dir = -1;

	owner->mount = remote_find_path(search->remote, path);
	owner->path = hp_proc_fd_link(owner->mount);
	if (owner->mount >= 0 && hp_cache_is_fit(owner->mount, search->backend)) {
		owner_become(owner);
		search->settings.cache = owner->path.path;
		dir = hp_cache_open(&search->settings, search->backend, &reason);
		owner_leave(owner);
	}
	hp_sys_close(dir);
	if (dir < 0)
		owner_close(owner);
	return dir >= 0;
}

static bool try_table(void *context)
{
	const struct search *search = context;
	struct hp_mounts mounts;
	bool has_found = false;

	hp_mounts_read_file(process_path(search->remote->pid, "mountinfo").text, &mounts);
	for (size_t i = 0; i < mounts.count && !has_found; i++)
		has_found = mounts.list[i].type == HP_MOUNT_HUGETLBFS &&
			    try_mount(mounts.list[i].path, context);
	hp_mounts_free(&mounts);
	return has_found;
}

void owner_find(struct owner *owner, const struct remote *remote,
		const struct hp_settings *settings, enum hp_backend backend)
{
	struct search search = { owner, remote, *settings, backend };

	*owner = (struct owner){ .our_uid = geteuid(), .our_gid = getegid(), .mount = -1 };
	owner_close(owner);
	if (!is_plain_process(owner, remote) || (owner->our_uid && owner->our_uid != owner->uid))
		return;
	if (owner->uid != owner->our_uid && setgroups(0, NULL))
		return;
	if (settings->cache)
		try_mount(settings->cache, &search);
	else if (backend == HP_POOL)
		hp_cache_search(try_mount, try_table, &search);
}

void owner_close(struct owner *owner)
{
	hp_sys_close(owner->mount);
	owner->mount = -1;
	strcpy(owner->path.path, "/proc");
}

/* If that fails, the cache that we then find is our own, which no other user can write to. */
void owner_become(const struct owner *owner)
{
	if (owner->mount >= 0 && owner->uid != owner->our_uid &&
	    !hp_sys(setresgid, -1, owner->gid, -1))
		hp_sys(setresuid, -1, owner->uid, -1);
}

void owner_leave(const struct owner *owner)
{
	if (geteuid() != owner->our_uid)
		hp_sys(setresuid, -1, owner->our_uid, -1);
	if (getegid() != owner->our_gid)
		hp_sys(setresgid, -1, owner->our_gid, -1);
}
