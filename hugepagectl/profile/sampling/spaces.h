/*
 * The address spaces of a job: which file each code address of each process belongs to. Remapped
 * code has no file name in /proc, but still counts for its file.
 */
#ifndef HUGEPAGECTL_PROFILE_SAMPLING_SPACES_H
#define HUGEPAGECTL_PROFILE_SAMPLING_SPACES_H

#include "hugepagectl/proc/process_tree.h"
#include "hugepagectl/profile/sampling/files.h"

struct spaces {
	struct code_files files;
	double max_age; /* of what was read from /proc, in seconds; 0 when events keep it right */
	struct space *items; /* one for each process */
	size_t count;
	struct map indexes; /* of those, by PID */
	uint64_t nr_samples;
	uint64_t nr_unknown; /* not among those: their process was gone too soon */
	size_t nr_processes; /* that have samples */
	bool has_remapped_code;
};

/* Reads the mappings of a process from /proc. */
void spaces_read(struct spaces *spaces, struct thread thread);

/* What perf's events tell. @mapping is executable. */
void spaces_note_mmap(struct spaces *spaces, pid_t pid, const struct hp_mapping *mapping,
		      bool is_hugetlb);
void spaces_note_fork(struct spaces *spaces, pid_t parent, pid_t child);
/* After an exec, or the exit of the main thread. */
void spaces_forget(struct spaces *spaces, pid_t pid);

/* Counts a sample for the file at @addr. An address that is not known yet is looked up in /proc. */
void spaces_add_sample(struct spaces *spaces, struct thread thread, uintptr_t addr);

#endif
