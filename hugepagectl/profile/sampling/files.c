#include "hugepagectl/profile/sampling/files.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "hugepagectl/proc/process_state.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/string.h"
#include "libhp/plan/offset.h"

/* Generated code can be anywhere, so its page numbers are taken modulo this prime. */
#define MAX_GENERATED_PAGES 65521

/* Adds it with @kind, if it is new. */
static struct code_file *find_file(struct code_files *files, const struct hp_mapping *mapping,
				   enum code_kind kind)
{
	size_t index = map_index(&files->indexes, "%ju %ju %s", (uintmax_t)mapping->device,
				 (uintmax_t)mapping->inode, mapping->path);
	struct code_file *file;

	if (index < files->count)
		return files->items[index];
	file = cli_must(malloc(sizeof(*file)));
	*file = (struct code_file){ .path = cli_must(strdup(mapping->path)),
				    .inode = mapping->inode,
				    .kind = kind };
	/* NOLINTNEXTLINE(bugprone-sizeof-expression): it is an array of pointers */
	*cli_append(files->items, files->count) = file;
	return file;
}

/* A process in a container has other files under the same names. A @pid of 0 is ourselves. */
static int open_in(pid_t pid, struct code_file *file, bool needs_same_inode)
{
	char path[PATH_MAX + sizeof(struct proc_path)];
	struct stat st;

	if (pid)
		snprintf(path, sizeof(path), "%s%s", process_path(pid, "root").text, file->path);
	else
		snprintf(path, sizeof(path), "%s", file->path);
	if (needs_same_inode && (stat(path, &st) || st.st_ino != file->inode))
		return -ENOENT;
	return hp_elf_open(path, &file->elf);
}

static enum code_kind open_file(const struct code_files *files, pid_t pid, struct code_file *file)
{
	const pid_t roots[] = { pid, files->top, 0 };
	struct hp_object object;
	int err = -ENOENT;

	for (size_t i = 0; i < HP_ARRAY_SIZE(roots) && err == -ENOENT; i++)
		err = open_in(roots[i], file, true);
	/* Some filesystems show another inode number in a mapping than in stat(). */
	if (err == -ENOENT)
		err = open_in(pid, file, false);
	if (err)
		return err == -ENOEXEC ? CODE_GENERATED : CODE_UNREADABLE;
	object = hp_elf_object(&file->elf);
	if (hp_span_len(hp_object_span(&object)) >= HP_HUGE_SIZE)
		return CODE_LARGE;
	hp_elf_close(&file->elf);
	return CODE_SMALL;
}

static bool is_anonymous(const struct hp_mapping *mapping)
{
	static const char *const prefixes[] = { "/memfd:", "/dev/zero", "/anon_hugepage", "/SYSV" };

	for (size_t i = 0; i < HP_ARRAY_SIZE(prefixes); i++)
		if (hp_string_starts(mapping->path, prefixes[i]))
			return true;
	return !mapping->inode;
}

struct code_file *code_files_get(struct code_files *files, pid_t pid,
				 const struct hp_mapping *mapping)
{
	size_t nr_known = files->count;
	struct code_file *file;

	if (strcmp(mapping->path, "[vdso]") == 0)
		return find_file(files, &(struct hp_mapping){ .path = "[vdso]" }, CODE_SMALL);
	if (is_anonymous(mapping))
		return find_file(files, &(struct hp_mapping){ .path = "[generated code]" },
				 CODE_GENERATED);
	file = find_file(files, mapping, CODE_UNREADABLE);
	if (files->count > nr_known)
		file->kind = open_file(files, pid, file);
	return file;
}

void code_files_free(struct code_files *files)
{
	for (size_t i = 0; i < files->count; i++) {
		if (files->items[i]->kind == CODE_LARGE)
			hp_elf_close(&files->items[i]->elf);
		free(files->items[i]->samples);
		free(files->items[i]->path);
		free(files->items[i]);
	}
	free(files->items);
	map_free(&files->indexes);
	*files = (struct code_files){ 0 };
}

void code_file_add_sample(struct code_file *file, uint64_t offset)
{
	bool is_in_file = file->kind == CODE_LARGE && offset < (uint64_t)file->elf.stat.st_size;
	size_t page = offset / getpagesize();

	if (!is_in_file)
		page %= MAX_GENERATED_PAGES;
	if (page >= file->nr_pages) {
		file->samples = cli_must(reallocarray(file->samples, page + 1, sizeof(uint32_t)));
		memset(file->samples + file->nr_pages, 0,
		       (page + 1 - file->nr_pages) * sizeof(uint32_t));
		file->nr_pages = page + 1;
	}
	file->samples[page] += file->samples[page] < UINT32_MAX;
	file->nr_samples++;
}
