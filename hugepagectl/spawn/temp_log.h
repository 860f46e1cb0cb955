/* The temporary file that collects the runtime's log from a command and all that it starts. */
#ifndef HUGEPAGECTL_SPAWN_TEMP_LOG_H
#define HUGEPAGECTL_SPAWN_TEMP_LOG_H

#include <limits.h>

/* Makes the file in a new directory under TMPDIR. 0, or EXIT_ERROR after a message. */
int temp_log_create(char path[PATH_MAX]);

/* The file that the user's own HUGEPAGE_LOG names; NULL if it is not set, or is "stderr". */
const char *temp_log_user_file(void);

/* Passes the log on to the user's own HUGEPAGE_LOG, if any, and removes it. */
void temp_log_finish(const char *path);

#endif
