/* How much of a live process's code is on huge pages, file by file, from /proc/PID/smaps. */
#ifndef HUGEPAGECTL_PROC_USAGE_H
#define HUGEPAGECTL_PROC_USAGE_H

#include "hugepagectl/proc/mappings.h"
#include "libhp/settings/settings.h"

struct hp_file_usage {
	char *path;	   /* as the process sees it */
	size_t code_bytes; /* all its executable mappings */
	size_t huge_bytes; /* those on huge pages, whoever put them there */
	size_t bytes_on[HP_NR_BACKENDS];
	bool shared; /* the pages on the pool, or on shm, are a shared image's */
	/* Where it is loaded: one of its file-backed mappings, and that mapping's file offset. */
	uintptr_t mapped_at;
	uint64_t mapped_offset;
	/* From the first to the last code that is no longer mapped from the file; may be empty. */
	struct hp_span moved;
};

struct hp_usage {
	struct hp_file_usage *files; /* in address order */
	size_t nr_files;
	size_t code_bytes, huge_bytes;
};

/* Returns 0 or a negative errno. */
int hp_usage_read(pid_t pid, struct hp_usage *usage);
void hp_usage_count(const struct mappings *mappings, struct hp_usage *usage);
void hp_usage_free(struct hp_usage *usage);

#endif
