#include "libhp/memory/cgroup.h"

#include <string.h>

#include "libhp/base/mountinfo.h"
#include "libhp/base/proc.h"
#include "libhp/base/span.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"

#define HOST_CGROUP_NAMESPACE 0xeffffffbU /* the kernel gives it this fixed inode number */

static const char *path_of(const char *root, const char *directory, const char *name)
{
	static char path[PATH_MAX] HP_BULK;

	return hp_format(path, "%s%s/%s", root, directory, name);
}

const char *hp_cgroup_file(const struct hp_cgroup *cgroup, const char *name)
{
	return path_of(cgroup->root, cgroup->path, name);
}

/* @list has commas between its words, and ends at a colon or with the string. */
static bool lists(const char *list, const char *wanted)
{
	const char *end = strchrnul(list, ':');

	for (const char *word = list; word < end; word = strchrnul(word, ',') + 1)
		if (hp_string_starts(word, wanted) &&
		    (word + strlen(wanted) == end || word[strlen(wanted)] == ','))
			return true;
	return false;
}

/*
 * @line is "ID:CONTROLLERS:NAME". The line of v2 names no controllers. It is used unless a line of
 * v1 has the controller.
 */
static bool note_membership(char *line, void *context)
{
	const char *controllers = strchrnul(line, ':'), *name;
	struct hp_cgroup *cgroup = context;

	if (!*controllers++ || !*(name = strchrnul(controllers, ':')))
		return true;
	if (name == controllers || lists(controllers, cgroup->controller)) {
		cgroup->version = name == controllers ? 2 : 1;
		hp_strbuf_add(&HP_STRBUF(cgroup->name), name + 1);
	}
	return cgroup->version != 1;
}

/*
 * The table also lists mounts that are covered by others, so check that the directory exists. A
 * saved tree cannot show that, and there the last mount counts.
 */
static bool note_mount(char *line, void *context)
{
	struct hp_cgroup *cgroup = context;
	struct hp_strbuf text = HP_STRBUF(cgroup->path);
	struct hp_mountinfo mount;
	const char *below;
	struct stat st;

	if (!hp_mountinfo_parse(line, &mount) ||
	    strcmp(mount.type, cgroup->version == 1 ? "cgroup" : "cgroup2") != 0 ||
	    (cgroup->version == 1 && !lists(mount.super_options, cgroup->controller)) ||
	    !(below = hp_mountinfo_below(mount.subtree, cgroup->name)))
		return true;
	cgroup->charges_pool = lists(mount.super_options, "memory_hugetlb_accounting");
	hp_strbuf_add(&text, mount.path);
	cgroup->mount_len = text.len;
	hp_strbuf_add(&text, below);
	if (!*cgroup->root &&
	    hp_sys(newfstatat, AT_FDCWD, hp_cgroup_file(cgroup, "cgroup.procs"), &st, 0))
		*cgroup->path = '\0';
	return *cgroup->root || !*cgroup->path;
}

/* The root cgroup cannot have a limit. But a container sees its own cgroup under that name too. */
static bool is_root(const struct hp_cgroup *cgroup)
{
	struct stat st = { 0 };

	return strcmp(cgroup->name, "/") == 0 &&
	       !hp_sys(newfstatat, AT_FDCWD, path_of(cgroup->root, HP_SELF, "ns/cgroup"), &st, 0) &&
	       st.st_ino == HOST_CGROUP_NAMESPACE;
}

bool hp_cgroup_find(struct hp_cgroup *cgroup, const char *root, const char *controller)
{
	const char *self = *root ? "/proc/self" : HP_SELF;
	int err;

	cgroup->root = root;
	cgroup->controller = controller;
	cgroup->version = 0;
	*cgroup->path = '\0';
	err = hp_proc_lines(path_of(root, self, "cgroup"), note_membership, cgroup);
	if (err || !cgroup->version || is_root(cgroup))
		return !err || err == -ENOENT;
	hp_proc_lines(path_of(root, self, "mountinfo"), note_mount, cgroup);
	return *cgroup->path;
}

void hp_cgroup_go_up(struct hp_cgroup *cgroup)
{
	size_t len = strlen(cgroup->path);

	while (len && cgroup->path[len] != '/')
		len--;
	cgroup->path[len < cgroup->mount_len ? 0 : len] = '\0';
}
