/* The files whose code a job has mapped, with the samples in each of their small pages. */
#ifndef HUGEPAGECTL_PROFILE_SAMPLING_FILES_H
#define HUGEPAGECTL_PROFILE_SAMPLING_FILES_H

#include "hugepagectl/util/map.h"
#include "libhp/base/maps.h"
#include "libhp/elf/file.h"

enum code_kind {
	CODE_LARGE, /* an ELF file with room for a huge page; only these stay open */
	CODE_SMALL,
	CODE_UNREADABLE,
	CODE_GENERATED /* in anonymous memory, or in a file that is not ELF */
};

struct code_file {
	char *path; /* as the process has it */
	enum code_kind kind;
	struct hp_elf elf;
	uint64_t nr_samples;
	uint32_t *samples; /* for each small page of the file, as far as the last that has any */
	size_t nr_pages;
};

struct code_files {
	pid_t top; /* the job's first process, whose root is tried for those that have ended */
	struct code_file **items;
	size_t count;
	struct map indexes;
};

/* The file of @mapping in process @pid. It is opened when it is first seen. */
struct code_file *code_files_get(struct code_files *files, pid_t pid,
				 const struct hp_mapping *mapping);

/* @offset is in the file, or an address for generated code. */
void code_file_add_sample(struct code_file *file, uint64_t offset);

#endif
