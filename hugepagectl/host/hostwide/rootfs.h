/*
 * Changing the files of a system, so that it can boot after a crash at any moment. Each @path is
 * absolute, as that system sees it. No symlink is followed out of its root directory.
 */
#ifndef HUGEPAGECTL_HOST_HOSTWIDE_ROOTFS_H
#define HUGEPAGECTL_HOST_HOSTWIDE_ROOTFS_H

#include <stdbool.h>
#include <stddef.h>

struct rootfs {
	const char *root; /* without symlinks; "" for this system */
	bool is_dry_run;
	bool is_quiet; /* otherwise each change is printed */
	size_t nr_changes;
};

struct bytes {
	char *data; /* with a NUL behind it */
	size_t len;
};

/* 0 or a negative errno. After an error @bytes is empty. Free its data in either case. */
int rootfs_read(const char *root, const char *path, struct bytes *bytes);
bool rootfs_has(const struct rootfs *rootfs, const char *path, struct bytes content);

/*
 * These do nothing where the file is already as asked. They make missing directories, and return 0,
 * or EXIT_ERROR after a message. A file that exists keeps its mode, owner and label.
 */
int rootfs_put(struct rootfs *rootfs, const char *path, struct bytes content);
int rootfs_link(struct rootfs *rootfs, const char *path, const char *target);
int rootfs_remove(struct rootfs *rootfs, const char *path);
/* Makes a missing file, empty. SELinux labels a new file by the name that it is made under. */
void rootfs_touch(const struct rootfs *rootfs, const char *path);
/* Removes the directories above @path while they are empty, up to and including @top. */
void rootfs_remove_empty(const struct rootfs *rootfs, const char *path, const char *top);

#endif
