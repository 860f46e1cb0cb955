/*
 * The holder is the process that keeps the files of a job's cache (libhp/cache/job.h) open. It ends
 * when the job's first process does.
 *
 * The job must not notice it. So it is not the job's child, has a session of its own, and holds
 * none of the job's descriptors. Only where the job is PID 1, and adopts every orphan, is it a
 * child: one of the kind that wait() skips. A wait with __WALL, such as strace's, sees it all the
 * same. So the holder also ends when PID 1 waits and has no other child.
 */
#ifndef HUGEPAGECTL_SPAWN_HOLDER_H
#define HUGEPAGECTL_SPAWN_HOLDER_H

#include "libhp/plan/reason.h"

/* Whether a runtime with @settings would use a job's cache. */
bool holder_is_wanted(const struct hp_settings *settings);

/*
 * Starts a job whose first process is this one. Its holder is 0 if none could be started. @argv is
 * the end of main()'s, which the holder hides from `pkill -f`; it may be NULL.
 */
struct hp_job holder_start(char *const *argv);
/* Ends it before this process ends. */
void holder_end(const struct hp_job *job);

/* Starts a process of the same kind, which calls @clean_up when this one has ended. */
void holder_clean_up_later(char *const *argv, void (*clean_up)(const char *), const char *path);

/* The job that this process is part of, if its cache can be used; otherwise a new one. */
struct hp_job holder_join_or_start(char *const *argv);

/* "NAME=value" for the job's environment. The caller frees it. */
char *holder_variable(const struct hp_job *job);

/* hp_shm_check(), for a job under `run`. */
enum hp_reason holder_check_shm(void);

#endif
