#include "hugepageedit/targets.h"

#include <errno.h>
#include <fts.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

#include "hugepageedit/output.h"

static struct target *add(struct targets *targets, const char *path, const struct stat *file)
{
	size_t index = map_index(&targets->indexes, "%ju %ju", (uintmax_t)file->st_dev,
				 (uintmax_t)file->st_ino);
	struct target *target;

	if (index >= targets->count)
		*cli_append(targets->items, targets->count) = (struct target){ 0 };
	target = &targets->items[index];
	*cli_append(target->paths, target->nr_paths) = cli_text("%s", path);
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
	for (size_t i = 0; options->paths[i]; i++) {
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
