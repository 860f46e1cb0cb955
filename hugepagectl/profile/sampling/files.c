#include "hugepagectl/profile/sampling/files.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "hugepagectl/proc/mappings.h"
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
	*file = (struct code_file){ .path = cli_must(strdup(mapping->path)), .kind = kind };
	/* NOLINTNEXTLINE(bugprone-sizeof-expression): it is an array of pointers */
	*cli_append(files->items, files->count) = file;
	return file;
}

static enum code_kind open_file(pid_t pid, const struct hp_mapping *mapping, struct code_file *file)
{
	int err = mapping_open_elf(pid, mapping, &file->elf);
	struct hp_object object;

	/* On some filesystems, perf shows another device or inode number than maps does. */
	if (err == -ENOENT) {
		char *path = cli_text("%s%s",
				      process_has_ended(pid) ? "" : process_path(pid, "root").text,
				      file->path);

		err = hp_elf_open(path, &file->elf);
		free(path);
	}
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
	/* A process that has ended no longer shows its root. */
	if (files->count > nr_known)
		file->kind = open_file(process_has_ended(pid) ? files->top : pid, mapping, file);
	return file;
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
