#include "hugepagectl/attach/owner.h"

#include <grp.h>
#include <string.h>

#include "hugepagectl/host/mounts.h"
#include "libhp/base/sys.h"
#include "libhp/cache/cache.h"
#include "libhp/remap/obtain.h"

struct owner {
	const struct remote *remote;
	uid_t uid, our_uid;
	gid_t gid, our_gid;
	enum hp_backend backend;
	int mount;		     /* negative when there is none, or it would not be safe */
	struct hp_fd_link path;	     /* of that */
	struct hp_settings settings; /* with that path as the cache */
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
static bool is_plain_process(struct owner *owner)
{
	const struct remote *remote = owner->remote;
	struct proc_status status;
	struct stat st;

	proc_status_read(remote->pid, remote->thread, &status);
	if (!has_one_id(proc_status_text(&status, "Uid"), &owner->uid) ||
	    !has_one_id(proc_status_text(&status, "Gid"), &owner->gid) ||
	    fstat(remote->memory, &st) || st.st_uid != owner->uid)
		return false;
	return !owner->uid || !strtoull(proc_status_text(&status, "CapPrm"), NULL, 16);
}

/* If this fails, the cache that we then find is our own, which no other user can write to. */
static void become(const struct owner *owner)
{
	if (owner->mount >= 0 && owner->uid != owner->our_uid &&
	    !hp_sys(setresgid, -1, owner->gid, -1))
		hp_sys(setresuid, -1, owner->uid, -1);
}

static void leave(const struct owner *owner)
{
	if (geteuid() != owner->our_uid)
		hp_sys(setresuid, -1, owner->our_uid, -1);
	if (getegid() != owner->our_gid)
		hp_sys(setresgid, -1, owner->our_gid, -1);
}

static bool try_mount(const char *path, void *context)
{
	struct owner *owner = context;
	int dir = -1;

	owner->mount = process_find_path(owner->remote->pid, path);
	owner->path = hp_proc_fd_link(owner->mount);
	if (owner->mount >= 0 && hp_cache_is_fit(owner->mount, owner->backend)) {
		become(owner);
		dir = hp_cache_open(&owner->settings, owner->backend, &(enum hp_reason){ 0 });
		leave(owner);
	}
	hp_sys_close(dir < 0 ? owner->mount : dir);
	owner->mount = dir < 0 ? -1 : owner->mount;
	return dir >= 0;
}

static bool try_table(void *context)
{
	const struct owner *owner = context;
	struct hp_mounts mounts =
		hp_mounts_read(process_path(owner->remote->pid, "mountinfo").text);
	bool has_found = false;

	for (size_t i = 0; i < mounts.count && !has_found; i++)
		has_found = try_mount(mounts.list[i].path, context);
	return has_found;
}

int owner_obtain_image(const struct remote *remote, struct hp_move *move, enum hp_reason *reason)
{
	const struct hp_settings *ours = move->settings;
	struct owner owner = { remote, .our_uid = geteuid(), .our_gid = getegid(), move->backend,
			       -1,     .settings = *ours };
	bool may_share = is_plain_process(&owner) &&
			 (owner.uid == owner.our_uid || (!owner.our_uid && !setgroups(0, NULL)));
	int fd;

	if (ours->cache || move->backend == HP_POOL)
		owner.settings.cache = owner.path.path;
	if (may_share && ours->cache)
		try_mount(ours->cache, &owner);
	else if (may_share && move->backend == HP_POOL)
		hp_cache_search(try_mount, try_table, &owner);
	/* No cache can be there, so the copy is private. */
	if (owner.mount < 0)
		strcpy(owner.path.path, "/proc");
	move->settings = &owner.settings;
	become(&owner);
	fd = hp_obtain_image(move, &move->outcome.shared, reason);
	leave(&owner);
	move->settings = ours;
	hp_sys_close(owner.mount);
	return fd;
}
