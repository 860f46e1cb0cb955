#include "hugepagectl/host/record.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdint.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hugepagectl/util/cli.h"
#include "libhp/base/sys.h"
#include "libhp/cache/cache.h"

#define FORMAT_VERSION 1
#define LOCK_FILE HP_RECORD_DIRECTORY "/lock"
#define NEW_FILE HP_RECORD_FILE ".new"

static bool is_count(json_int_t number)
{
	return number >= 0 && number <= INT32_MAX;
}

static bool unpack(json_t *root, struct hp_record *record)
{
	int version, made_mount, made_directory;
	json_int_t nr_pages, nr_others;
	const char *mount;
	json_t *nodes;

	if (json_unpack(root, "{si sI sI so ss sb sb}", "version", &version, "pages", &nr_pages,
			"other_pages", &nr_others, "node_pages", &nodes, "mount", &mount,
			"made_mount", &made_mount, "made_directory", &made_directory))
		return false;
	if (version != FORMAT_VERSION || !is_count(nr_pages) || !is_count(nr_others) ||
	    strlen(mount) >= sizeof(record->mount))
		return false;
	record->nr_pages = nr_pages;
	record->nr_others = nr_others;
	stpcpy(record->mount, mount);
	record->made_mount = made_mount;
	record->made_directory = made_directory;
	for (size_t node = 0; node < HP_MAX_NODES; node++) {
		record->node_pages[node] = json_integer_value(json_array_get(nodes, node));
		if (!is_count(record->node_pages[node]))
			return false;
	}
	return true;
}

int hp_record_read(const struct hp_host *host, struct hp_record *record)
{
	FILE *file = fopen(cli_format("%s" HP_RECORD_FILE, host->root), "re");
	int err = file || errno == ENOENT ? 0 : -errno;
	long nr_left;

	*record = (struct hp_record){ 0 };
	if (file) {
		json_t *root = json_loadf(file, 0, NULL);

		err = unpack(root, record) ? 0 : -EBADMSG;
		json_decref(root);
		fclose(file);
	}
	nr_left = host->pool.nr_pages - record->nr_others;
	if (record->nr_pages > nr_left)
		record->nr_pages = nr_left > 0 ? nr_left : 0;
	record->nr_others = host->pool.nr_pages - record->nr_pages;
	if (!record->nr_pages)
		memset(record->node_pages, 0, sizeof(record->node_pages));
	return err;
}

static json_t *pack(const struct hp_record *record)
{
	json_t *nodes = json_array();
	size_t nr_nodes = HP_MAX_NODES;

	while (nr_nodes && !record->node_pages[nr_nodes - 1])
		nr_nodes--;
	for (size_t node = 0; node < nr_nodes; node++)
		json_array_append_new(nodes, json_integer(record->node_pages[node]));
	return json_pack("{si sI sI so ss sb sb}", "version", FORMAT_VERSION, "pages",
			 (json_int_t)record->nr_pages, "other_pages", (json_int_t)record->nr_others,
			 "node_pages", nodes, "mount", record->mount, "made_mount",
			 record->made_mount, "made_directory", record->made_directory);
}

int hp_record_write(const struct hp_record *record)
{
	json_t *root;
	int err = 0;

	if (!record->nr_pages && !*record->mount)
		return unlink(HP_RECORD_FILE) && errno != ENOENT ? -errno : 0;
	root = pack(record);
	if (!root)
		return -EILSEQ; /* the mount's name is not UTF-8 */
	if (json_dump_file(root, NEW_FILE, JSON_INDENT(2)) || chmod(NEW_FILE, 0644) ||
	    rename(NEW_FILE, HP_RECORD_FILE))
		err = -errno;
	json_decref(root);
	return err;
}

static int open_mount(const struct hp_record *record)
{
	int mount = hp_sys_open(AT_FDCWD, record->mount, O_PATH | O_DIRECTORY);

	if (mount < 0 || hp_cache_is_fit(mount, HP_POOL))
		return mount;
	close(mount);
	return -ENOENT;
}

/* Everybody can write to the mount, so what we find under these names may be anybody's. */
int hp_record_write_budget(const struct hp_record *record)
{
	const struct timespec times[2] = { { .tv_sec = record->nr_others },
					   { .tv_sec = record->nr_pages } };
	int mount = open_mount(record), fd, err = 0;
	char draft[64];

	/* Nothing can be shared on a mount that allows no execution, so it needs no budget. */
	if (mount < 0)
		return 0;
	snprintf(draft, sizeof(draft), HP_BUDGET_FILE ".%d", getpid());
	unlinkat(mount, draft, 0);
	fd = openat(mount, draft, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);
	if (fd < 0 || futimens(fd, times) || renameat(mount, draft, mount, HP_BUDGET_FILE)) {
		err = -errno;
		unlinkat(mount, draft, 0);
	}
	hp_sys_close(fd);
	close(mount);
	return err;
}

void hp_record_remove_budget(const struct hp_record *record)
{
	int mount = open_mount(record);

	if (mount >= 0)
		unlinkat(mount, HP_BUDGET_FILE, 0);
	hp_sys_close(mount);
}

int hp_record_lock(void)
{
	int fd;

	/* Whatever root's umask is, every user must get through to the cache. */
	if (mkdir(HP_RECORD_DIRECTORY, 0755) ? errno != EEXIST : chmod(HP_RECORD_DIRECTORY, 0755))
		return -errno;
	/* Only root can open it, so nobody else can hold it. */
	fd = open(LOCK_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	return fd < 0 || flock(fd, LOCK_EX) ? -errno : 0;
}

long hp_record_budget_left(const struct hp_host *host, const struct hp_record *record)
{
	long nr_left;
	int mount;

	if (!hp_sysroot_is_live(host->root))
		return record->nr_pages;
	mount = hp_sys_open(AT_FDCWD, record->mount, O_PATH | O_DIRECTORY);
	nr_left = hp_pool_budget_at(mount, HP_BUDGET_FILE);
	hp_sys_close(mount);
	return nr_left > 0 ? nr_left : 0;
}
