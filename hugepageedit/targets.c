#include "hugepageedit/targets.h"

#include <errno.h>
#include <fts.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "hugepageedit/output.h"

static int compare_inodes(const void *left, const void *right)
{
	const struct target *a = left, *b = right;

	if (a->device != b->device)
		return a->device < b->device ? -1 : 1;
	return (a->inode > b->inode) - (a->inode < b->inode);
}

static struct target *find(const struct targets *targets, dev_t device, ino_t inode)
{
	struct target key = { .device = device, .inode = inode };
	struct target **found = tfind(&key, &targets->by_inode, compare_inodes);

	return found ? *found : NULL;
}

/* Makes room for one more pointer, by doubling whenever @count reaches a power of two. */
static void *grow(void *array, size_t count)
{
	if (count & (count - 1))
		return array;
	return must(reallocarray(array, count ? 2 * count : 1, sizeof(void *)));
}

static struct target *add(struct targets *targets, const char *path, const struct stat *file)
{
	struct target *target = find(targets, file->st_dev, file->st_ino);

	if (!target) {
		target = must(calloc(1, sizeof(*target)));
		target->device = file->st_dev;
		target->inode = file->st_ino;
		targets->items = grow(targets->items, targets->count);
		targets->items[targets->count++] = target;
		must(tsearch(target, &targets->by_inode, compare_inodes));
	}
	target->paths = grow(target->paths, target->nr_paths);
	target->paths[target->nr_paths++] = must(strdup(path));
	return target;
}

static bool fail(const char *path, int error)
{
	complain("%s: %s", path, strerror(error));
	return false;
}

static int compare_names(const FTSENT **a, const FTSENT **b)
{
	return strcmp((*a)->fts_name, (*b)->fts_name);
}

static bool add_tree(struct targets *targets, char *root)
{
	char *roots[] = { root, NULL };
	FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, compare_names);
	const FTSENT *entry;
	bool ok = true;

	if (!walk)
		return fail(root, errno);
	while ((entry = fts_read(walk))) {
		if (entry->fts_info == FTS_F)
			add(targets, entry->fts_path, entry->fts_statp);
		else if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_NS ||
			 entry->fts_info == FTS_ERR)
			ok = fail(entry->fts_path, entry->fts_errno);
		progress("found %zu files: %s", targets->count, entry->fts_path);
	}
	if (errno)
		ok = fail(root, errno);
	fts_close(walk);
	return ok;
}

bool targets_collect(struct targets *targets, const struct options *options)
{
	bool ok = true;

	*targets = (struct targets){ 0 };
	for (size_t i = 0; i < options->nr_paths; i++) {
		char *path = options->paths[i];
		struct stat file;

		if (stat(path, &file))
			ok = fail(path, errno);
		else if (options->recursive && S_ISDIR(file.st_mode))
			ok &= add_tree(targets, path);
		else
			add(targets, path, &file)->is_named = true;
	}
	return ok;
}

static void free_target(void *item)
{
	struct target *target = item;

	for (size_t i = 0; i < target->nr_paths; i++)
		free(target->paths[i]);
	free(target->paths);
	free(target);
}

void targets_free(struct targets *targets)
{
	tdestroy(targets->by_inode, free_target);
	free(targets->items);
}
