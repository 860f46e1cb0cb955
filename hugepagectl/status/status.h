/* What `status` shows: the code of a process, or of a process and its descendants. */
#ifndef HUGEPAGECTL_STATUS_STATUS_H
#define HUGEPAGECTL_STATUS_STATUS_H

#include <jansson.h>

#include "hugepagectl/proc/usage.h"

struct process_status {
	pid_t pid;
	char command[64];      /* empty when unknown */
	struct hp_usage usage; /* the file with the most code comes first */
};

struct status {
	struct process_status *processes; /* parents first */
	size_t nr_processes;
};

/*
 * A descendant that has ended is left out; so is one of another user, with a warning. Returns 0 or
 * a negative errno. @status is never freed.
 */
int status_read(pid_t pid, bool with_descendants, struct status *status);

/* Given its pid and usage: sorts the files, and reads the command. */
void status_complete(struct process_status *process);

/* The backend that holds the most of @file's code; HP_SMALL when none holds any. */
enum hp_backend status_main_backend(const struct hp_file_usage *file);
/* Its name, or "kernel" for pages that the page cache holds huge without advice in the process. */
const char *status_backend_name(const struct hp_file_usage *file);
/* Whether it has enough code to be worth a line. */
bool status_is_large(const struct hp_file_usage *file);

json_t *status_describe(const struct process_status *process, bool with_small_files);
/* One process file by file; several with a line for each process and for each large file. */
void status_show(const struct status *status);

#endif
