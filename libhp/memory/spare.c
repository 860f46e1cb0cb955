#include "libhp/memory/spare.h"

#include <limits.h>
#include <string.h>

#include "libhp/base/mountinfo.h"
#include "libhp/base/proc.h"
#include "libhp/base/span.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"

#define SHARE 16
/* Below this we take nothing: parallel fills of one page each could come near the limit. */
#define MIN_AVAILABLE (2 * HP_MAX_PARALLEL_FILLS * (long)HP_HUGE_SIZE)
#define UNLIMITED (LONG_MAX / 2) /* cgroup v1 shows "no limit" as a number above this */
#define STRICT_OVERCOMMIT 2
#define HOST_CGROUP_NAMESPACE 0xeffffffbU /* the kernel gives it this fixed inode number */
#define MAX_FILE_NAME 32

/* A number in a file of a cgroup. */
struct counter {
	char file[MAX_FILE_NAME], key[MAX_FILE_NAME];
};

static const struct version {
	char type[8];
	struct counter limits[2], usage, droppable[2], copies;
} versions[] = {
	{ "cgroup",
	  { { "memory.limit_in_bytes", "" }, { "memory.stat", "hierarchical_memory_limit " } },
	  { "memory.usage_in_bytes", "" },
	  { { "memory.stat", "total_active_file " }, { "memory.stat", "total_inactive_file " } },
	  { "memory.stat", "total_shmem " } },
	{ "cgroup2",
	  { { "memory.max", "" }, { "memory.high", "" } },
	  { "memory.current", "" },
	  { { "memory.stat", "active_file " }, { "memory.stat", "inactive_file " } },
	  { "memory.stat", "shmem_thp " } },
};

/* The cgroup that limits this process's memory. */
struct cgroup {
	const struct version *version; /* NULL when there is none */
	char name[PATH_MAX];	       /* as /proc/self/cgroup has it */
	char path[PATH_MAX];	       /* its directory; empty when no mount shows it */
	size_t mount_len;	       /* the start of that path which is the mount */
};

static long smaller(long a, long b)
{
	return a < b ? a : b;
}

static long spare_of(long available, long copies)
{
	long spare = (available + copies) / SHARE - copies;

	return available < MIN_AVAILABLE ? smaller(spare, -1) : spare;
}

static long meminfo(const char *key)
{
	return hp_proc_field("/proc/meminfo", key) * 1024;
}

/* With strict overcommit, a copy can also make the program's own allocations fail. */
static long available_on_host(void)
{
	long available = meminfo("MemAvailable:"), uncommitted;

	if (hp_proc_number("/proc/sys/vm/overcommit_memory") != STRICT_OVERCOMMIT)
		return available;
	uncommitted = meminfo("CommitLimit:") - meminfo("Committed_AS:");
	return smaller(available, uncommitted > 0 ? uncommitted : 0);
}

/* @list has commas between its words, and ends at a colon or with the string. */
static bool lists_memory(const char *list)
{
	const char *end = strchrnul(list, ':');

	for (const char *word = list; word < end; word = strchrnul(word, ',') + 1)
		if (hp_string_starts(word, "memory") &&
		    (word + strlen("memory") == end || word[strlen("memory")] == ','))
			return true;
	return false;
}

/*
 * @line is "ID:CONTROLLERS:NAME". The line of v2 names no controllers. It is used unless a line of
 * v1 has the memory controller.
 */
static bool note_membership(char *line, void *context)
{
	const char *controllers = strchrnul(line, ':'), *name;
	struct cgroup *cgroup = context;
	bool is_v1;

	if (!*controllers++ || !*(name = strchrnul(controllers, ':')))
		return true;
	is_v1 = lists_memory(controllers);
	if (is_v1 || name == controllers) {
		cgroup->version = &versions[is_v1 ? 0 : 1];
		hp_strbuf_add(&HP_STRBUF(cgroup->name), name + 1);
	}
	return !is_v1;
}

/* The path of @file in the directory that the first @len bytes of the cgroup's path name. */
static const char *path_of(const struct cgroup *cgroup, size_t len, const char *file)
{
	static char path[PATH_MAX + MAX_FILE_NAME] HP_BULK;
	struct hp_strbuf text = { path, sizeof(path), len };

	memcpy(path, cgroup->path, len);
	hp_strbuf_char(&text, '/');
	hp_strbuf_add(&text, file);
	return path;
}

/* The table also lists mounts that are covered by others, so check that the directory exists. */
static bool note_mount(char *line, void *context)
{
	struct cgroup *cgroup = context;
	struct hp_strbuf text = HP_STRBUF(cgroup->path);
	struct hp_mountinfo mount;
	const char *below;
	struct stat st;

	if (!hp_mountinfo_parse(line, &mount) || strcmp(mount.type, cgroup->version->type) != 0 ||
	    (cgroup->version == &versions[0] && !lists_memory(mount.super_options)) ||
	    !(below = hp_mountinfo_below(mount.subtree, cgroup->name)))
		return true;
	hp_strbuf_add(&text, mount.path);
	cgroup->mount_len = text.len;
	hp_strbuf_add(&text, below);
	if (hp_sys(newfstatat, AT_FDCWD, path_of(cgroup, text.len, "cgroup.procs"), &st, 0))
		*cgroup->path = '\0';
	return !*cgroup->path;
}

/* The root cgroup cannot have a limit. But a container sees its own cgroup under that name too. */
static bool is_root(const struct cgroup *cgroup)
{
	struct stat st = { 0 };

	return strcmp(cgroup->name, "/") == 0 &&
	       !hp_sys(newfstatat, AT_FDCWD, HP_SELF "/ns/cgroup", &st, 0) &&
	       st.st_ino == HOST_CGROUP_NAMESPACE;
}

/* False when there may be a limit that we cannot see. */
static bool find_cgroup(struct cgroup *cgroup)
{
	int err;

	cgroup->version = NULL;
	*cgroup->path = '\0';
	err = hp_proc_lines(HP_SELF "/cgroup", note_membership, cgroup);
	if (err || !cgroup->version || is_root(cgroup))
		return !err || err == -ENOENT;
	hp_proc_lines(HP_SELF "/mountinfo", note_mount, cgroup);
	return *cgroup->path;
}

static long read_counter(const struct cgroup *cgroup, size_t len, const struct counter *counter)
{
	return hp_proc_field(path_of(cgroup, len, counter->file), counter->key);
}

/* UNLIMITED or less, or a negative errno. "max" is no number, and not every level has the files. */
static long read_limit(const struct cgroup *cgroup, size_t len)
{
	long lowest = UNLIMITED;

	for (size_t i = 0; i < HP_ARRAY_SIZE(cgroup->version->limits); i++) {
		long limit = read_counter(cgroup, len, &cgroup->version->limits[i]);

		if (limit != -ENODATA && limit != -ENOENT)
			lowest = smaller(lowest, limit);
	}
	return lowest;
}

/* Lowers *@spare to what one level of the cgroup allows. */
static bool apply_limit(const struct cgroup *cgroup, size_t len, long copies_on_host, long *spare)
{
	const struct version *version = cgroup->version;
	long limit = read_limit(cgroup, len), usage, copies, available;

	if (limit < 0 || limit == UNLIMITED)
		return limit >= 0;
	usage = read_counter(cgroup, len, &version->usage);
	copies = read_counter(cgroup, len, &version->copies);
	available = limit - usage;
	for (size_t i = 0; i < HP_ARRAY_SIZE(version->droppable); i++) {
		long droppable = read_counter(cgroup, len, &version->droppable[i]);

		available += droppable > 0 ? droppable : 0;
	}
	/* v1 counts shared memory on small pages too. */
	*spare = smaller(*spare, spare_of(available, smaller(copies, copies_on_host)));
	return usage >= 0 && copies >= 0;
}

bool hp_memory_spare(long *bytes)
{
	static struct cgroup cgroup HP_BULK;
	long available = available_on_host(), copies = meminfo("ShmemHugePages:");
	size_t len;

	if (available < 0 || copies < 0 || !find_cgroup(&cgroup))
		return false;
	*bytes = spare_of(available, copies);
	for (len = strlen(cgroup.path); len && len >= cgroup.mount_len; len--)
		if ((!cgroup.path[len] || cgroup.path[len] == '/') &&
		    !apply_limit(&cgroup, len, copies, bytes))
			return false;
	return true;
}
