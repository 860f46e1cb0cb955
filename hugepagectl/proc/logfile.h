/* Reads what the runtime wrote to HUGEPAGE_LOG. */
#ifndef HUGEPAGECTL_PROC_LOGFILE_H
#define HUGEPAGECTL_PROC_LOGFILE_H

#include <sys/types.h>

#include "libhp/plan/outcome.h"

struct hp_logged_outcome {
	pid_t pid;
	const char *path; /* points into the line */
	size_t index;
	enum hp_kind kind;
	uintptr_t address; /* p_vaddr plus the bias */
	size_t size;
	struct hp_remap_outcome outcome;
};

/* False for a line that is not a segment's. Unescapes the path in place. */
bool hp_logfile_parse(char *line, struct hp_logged_outcome *logged);

/* Visits each outcome. Returns how many processes left the pool for a filter, or a negative errno.
 */
int hp_logfile_read(const char *path,
		    void (*visit)(const struct hp_logged_outcome *logged, void *context),
		    void *context);

#endif
