#include "hugepagectl/enable/switch.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "hugepagectl/enable/runtime.h"
#include "hugepagectl/host/hostwide/mode.h"
#include "hugepagectl/util/cli.h"

/* For a program that has just read the list, and has yet to open the library. */
#define GRACE_US 200000

static struct bytes bytes_of(const char *text)
{
	return (struct bytes){ (char *)text, strlen(text) };
}

static bool find(const struct rootfs *rootfs, const char *path, struct stat *st)
{
	return !lstat(cli_format("%s%s", rootfs->root, path), st);
}

static int read_list(const struct rootfs *rootfs, struct bytes *list)
{
	int err = rootfs_read(rootfs->root, HOSTWIDE_LIST, list);
	struct stat st;

	if (find(rootfs, HOSTWIDE_LIST, &st) && !S_ISREG(st.st_mode))
		return cli_error("%s" HOSTWIDE_LIST " is not a regular file; make it one",
				 rootfs->root);
	if (err && err != -ENOENT)
		return cli_error("cannot read %s" HOSTWIDE_LIST ": %s", rootfs->root,
				 strerror(-err));
	if (strlen(list->data) != list->len)
		return cli_error("%s" HOSTWIDE_LIST " has a NUL byte; correct it first",
				 rootfs->root);
	return 0;
}

static int write_list(struct rootfs *rootfs, struct bytes old, const char *text)
{
	if (strcmp(old.data, text) == 0)
		return 0;
	return *text ? rootfs_put(rootfs, HOSTWIDE_LIST, bytes_of(text)) :
		       rootfs_remove(rootfs, HOSTWIDE_LIST);
}

static int install(struct rootfs *rootfs, const char *library, struct bytes list)
{
	int status = runtime_install(rootfs, library);
	struct stat st;

	if (!status && !find(rootfs, HP_CONF_PATH, &st))
		status = rootfs_put(rootfs, HP_CONF_PATH, bytes_of(hostwide_template));
	if (status)
		return status;
	rootfs_touch(rootfs, HOSTWIDE_LIST);
	return write_list(rootfs, list, hostwide_list_with(list.data));
}

/* After a failure. What the list named before must stay. */
static void undo_install(const struct rootfs *rootfs, struct bytes list, bool had_list,
			 bool had_conf)
{
	struct rootfs quiet = { rootfs->root, rootfs->is_dry_run, true, 0 };
	const char *without = hostwide_list_without(list.data);

	if (strcmp(without, list.data) == 0 && !hostwide_is_on(rootfs->root)) {
		if (!had_list)
			rootfs_remove(&quiet, HOSTWIDE_LIST);
		if (!had_conf)
			rootfs_remove(&quiet, HP_CONF_PATH);
		runtime_remove(&quiet);
	}
}

static int refuse_private_list(const char *root)
{
	const char *path = cli_format("%s" HOSTWIDE_LIST, root);

	cli_warn("not every user can read %s, so their programs would not get the runtime", path);
	fputs("hugepagectl: if they may load all that it lists, run: chmod 644 ", stderr);
	cli_print_command(stderr, cli_quote(path));
	return EXIT_ERROR;
}

int switch_on(struct rootfs *rootfs, const char *library)
{
	struct stat st;
	bool had_list = find(rootfs, HOSTWIDE_LIST, &st),
	     had_conf = find(rootfs, HP_CONF_PATH, &st);
	struct bytes list;
	int status = read_list(rootfs, &list);

	if (!status && !hostwide_is_public(rootfs->root))
		status = refuse_private_list(rootfs->root);
	if (!status && (status = install(rootfs, library, list)))
		undo_install(rootfs, list, had_list, had_conf);
	return status;
}

int switch_off(struct rootfs *rootfs)
{
	struct bytes list;
	int status = read_list(rootfs, &list);

	if (!status)
		status = write_list(rootfs, list, hostwide_list_without(list.data));
	if (rootfs->nr_changes && !rootfs->is_dry_run && !*rootfs->root)
		usleep(GRACE_US);
	if (!status)
		status = runtime_remove(rootfs);
	/* What the administrator has written stays. */
	if (!status && rootfs_has(rootfs, HP_CONF_PATH, bytes_of(hostwide_template)))
		status = rootfs_remove(rootfs, HP_CONF_PATH);
	return status;
}
