#ifndef HP_ALIGN_H
#define HP_ALIGN_H

#include <link.h>

#include "libhp/plan/segment.h"

struct hp_process {
	struct hp_settings settings;
	size_t page_size;
	bool honours_p_align;
	const char *file;     /* as given to execve() */
	bool has_interpreter; /* false when the loader was started by its name */
	char **argv, **envp;  /* valid while the program starts */
};

/* Occupies address space until the loader's next mapping of @path would be aligned. */
void hp_align_plug(const struct hp_process *process, const char *path);
void hp_align_unplug(void);

/* Counts a start-up library's TLS. Does not return if the program has to start over without us. */
void hp_tls_count(const struct hp_process *process, const struct link_map *map);

/* Starts the program over without this module. Returns only when that cannot be done. */
void hp_align_restart(const struct hp_process *process);
/* The entry of @envp that starts with @prefix, or NULL. */
char **hp_align_find_variable(char **envp, const char *prefix);

#endif
