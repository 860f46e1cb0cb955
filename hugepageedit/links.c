#include "hugepageedit/links.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "hugepageedit/output.h"

#define SEARCH_MS 1000
#define MAX_NAMES_SHOWN 8

struct linked {
	const struct target *target;
	char **paths; /* without symlinks: first those that the user asked for, then the others */
	size_t nr_paths;
	size_t nr_asked;
};

struct search {
	struct linked *files;
	size_t nr_files;
	size_t nr_missing;
	long long deadline_ms;
	dev_t device;
};

/* Takes @path over. False when it was known. */
static bool add_path(struct linked *file, char *path)
{
	bool is_new = path && file->nr_paths < file->target->nr_links;

	for (size_t i = 0; is_new && i < file->nr_paths; i++)
		is_new = strcmp(file->paths[i], path) != 0;
	if (is_new)
		file->paths[file->nr_paths++] = path;
	else
		free(path);
	return is_new;
}

static void add_file(struct search *search, const struct target *target)
{
	struct linked *file;

	search->files = must(reallocarray(search->files, search->nr_files + 1, sizeof(*file)));
	file = &search->files[search->nr_files++];
	*file = (struct linked){ .target = target };
	file->paths = must(calloc(target->nr_links, sizeof(char *)));
	for (size_t i = 0; i < target->nr_paths; i++)
		add_path(file, realpath(target->paths[i], NULL));
	file->nr_asked = file->nr_paths;
	search->nr_missing += target->nr_links - file->nr_asked;
}

static bool is_over(const struct search *search)
{
	return !search->nr_missing || now_ms() > search->deadline_ms;
}

static void check_entry(struct search *search, const char *directory, const struct dirent *entry)
{
	for (size_t i = 0; i < search->nr_files; i++) {
		struct linked *file = &search->files[i];

		if (file->target->inode == entry->d_ino && file->target->device == search->device)
			search->nr_missing -=
				add_path(file, text_of("%s/%s", directory, entry->d_name));
	}
}

/* Stays on one filesystem, as hard links do. */
static bool is_local_directory(const struct search *search, DIR *parent, const struct dirent *entry)
{
	struct stat file;

	if (entry->d_type != DT_DIR && entry->d_type != DT_UNKNOWN)
		return false;
	return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
	       !fstatat(dirfd(parent), entry->d_name, &file,
			AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) &&
	       S_ISDIR(file.st_mode) && file.st_dev == search->device;
}

/* @directory is "" for the root. Its entry @done was searched before. */
static void search_tree(struct search *search, const char *directory, const char *done)
{
	DIR *stream = opendir(*directory ? directory : "/");
	const struct dirent *entry;

	if (!stream)
		return;
	while (!is_over(search) && (entry = readdir(stream))) {
		if (!is_local_directory(search, stream, entry)) {
			check_entry(search, directory, entry);
		} else if (strcmp(entry->d_name, done) != 0) {
			char *child = text_of("%s/%s", directory, entry->d_name);

			search_tree(search, child, "");
			free(child);
		}
	}
	closedir(stream);
}

/* A package cache is usually a near relative of the environment that links to it. */
static void search_outward(struct search *search, const struct linked *file)
{
	char *path = must(strdup(file->paths[0])), *slash;
	struct stat directory;

	search->device = file->target->device;
	while (!is_over(search) && (slash = strrchr(path, '/'))) {
		*slash = '\0';
		if (stat(*path ? path : "/", &directory) || directory.st_dev != search->device)
			break;
		search_tree(search, path, slash + 1);
	}
	free(path);
}

static void warn(const struct linked *file, bool dry_run)
{
	size_t nr_others = file->target->nr_links - file->nr_asked, shown = 0;

	if (!nr_others)
		return;
	complain("%s: warning: the edit %s %zu other hard link%s; --replace changes this name only",
		 file->target->paths[0], dry_run ? "would also change" : "also changed", nr_others,
		 nr_others == 1 ? "" : "s");
	for (; file->nr_asked + shown < file->nr_paths && shown < MAX_NAMES_SHOWN; shown++)
		complain("  %s", file->paths[file->nr_asked + shown]);
	if (shown < nr_others)
		complain("  to see them all: find MOUNTPOINT -xdev -inum %llu",
			 (unsigned long long)file->target->inode);
}

void links_warn(const struct targets *targets, bool dry_run)
{
	struct search search = { .deadline_ms = now_ms() + SEARCH_MS };

	for (size_t i = 0; i < targets->count; i++) {
		if (targets->items[i]->edited_in_place && targets->items[i]->nr_links > 1)
			add_file(&search, targets->items[i]);
	}
	for (size_t i = 0; i < search.nr_files; i++) {
		const struct linked *file = &search.files[i];

		if (file->nr_asked && file->nr_paths < file->target->nr_links)
			search_outward(&search, file);
	}
	for (size_t i = 0; i < search.nr_files; i++) {
		warn(&search.files[i], dry_run);
		for (size_t j = 0; j < search.files[i].nr_paths; j++)
			free(search.files[i].paths[j]);
		free(search.files[i].paths);
	}
	free(search.files);
}
