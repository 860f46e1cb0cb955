/*
 * Changing the files of a system, so that it can boot after a crash at any moment. Each @path is
 * absolute, as that system sees it. No symlink leads out of the tree.
 */
#ifndef HUGEPAGECTL_HOST_HOSTWIDE_ROOT_H
#define HUGEPAGECTL_HOST_HOSTWIDE_ROOT_H

#include <stdbool.h>
#include <stddef.h>

struct tree {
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
int tree_read(const char *root, const char *path, struct bytes *bytes);
bool tree_has(const struct tree *tree, const char *path, struct bytes content);

/*
 * These do nothing where the tree is already as asked. They make missing directories, and return 0,
 * or EXIT_ERROR after a message. A file that exists keeps its mode, owner and label.
 */
int tree_put(struct tree *tree, const char *path, struct bytes content);
int tree_link(struct tree *tree, const char *path, const char *target);
int tree_remove(struct tree *tree, const char *path);
/* Makes a missing file, empty. SELinux labels a new file by the name that it is made under. */
void tree_touch(const struct tree *tree, const char *path);
/* Removes the directories above @path while they are empty, up to and with @top. */
void tree_remove_empty(const struct tree *tree, const char *path, const char *top);

#endif
