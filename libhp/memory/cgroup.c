#include "libhp/memory/cgroup.h"

#include <string.h>

#include "libhp/base/listing.h"
#include "libhp/base/proc.h"
#include "libhp/base/span.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"
#include "libhp/text/mountinfo.h"

#define MAX_DEPTH 16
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

static bool is_other_process(char *line, void *is_member)
{
	long pid = 0;

	hp_proc_parse_field(line, "", &pid);
	*(bool *)is_member = pid == hp_sys(getpid, 0);
	return !*(bool *)is_member;
}

/*
 * In a cgroup namespace, a mount from outside has a root such as "/../..". That hides the names of
 * @depth directories between the mount and the namespace. So look for the cgroup that lists us.
 */
static bool find_hidden(struct hp_cgroup *cgroup, size_t len, int depth)
{
	struct hp_strbuf text = { cgroup->path, sizeof(cgroup->path), len };
	struct hp_listing listing;
	bool is_found = false;
	const char *name;

	hp_strbuf_add(&text, depth || !strcmp(cgroup->name, "/") ? "" : cgroup->name);
	if (!depth)
		return !hp_proc_lines(hp_cgroup_file(cgroup, "cgroup.procs"), is_other_process,
				      &is_found) &&
		       is_found;
	hp_listing_open(&listing, AT_FDCWD, cgroup->path);
	while (!is_found && (name = hp_listing_next(&listing))) {
		text.len = len;
		hp_strbuf_printf(&text, "/%s", name);
		is_found = *name != '.' && find_hidden(cgroup, text.len, depth - 1);
	}
	hp_sys_close(listing.fd);
	return is_found;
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
	const char *below, *root;
	int depth = 0;
	struct stat st;

	if (!hp_mountinfo_parse(line, &mount) ||
	    strcmp(mount.type, cgroup->version == 1 ? "cgroup" : "cgroup2") != 0 ||
	    (cgroup->version == 1 && !lists(mount.super_options, cgroup->controller)))
		return true;
	below = hp_mountinfo_below(mount.subtree, cgroup->name);
	for (root = mount.subtree; !below && !*cgroup->root && hp_take(&root, "/..");)
		depth++;
	if (!below && (!depth || depth > MAX_DEPTH || *root))
		return true;
	cgroup->nr_hidden = depth;
	cgroup->charges_pool = lists(mount.super_options, "memory_hugetlb_accounting");
	hp_strbuf_add(&text, mount.path);
	cgroup->mount_len = text.len;
	hp_strbuf_add(&text, below ? below : "");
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
	if (*cgroup->path && cgroup->nr_hidden &&
	    !find_hidden(cgroup, cgroup->mount_len, cgroup->nr_hidden))
		*cgroup->path = '\0';
	return *cgroup->path;
}

void hp_cgroup_go_up(struct hp_cgroup *cgroup)
{
	size_t len = strlen(cgroup->path);

	while (len && cgroup->path[len] != '/')
		len--;
	cgroup->path[len < cgroup->mount_len ? 0 : len] = '\0';
}
