#include "libhp/cache/job.h"

#include <string.h>

#include "libhp/base/proc.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"

static uint64_t take_field(const char **cursor)
{
	uint64_t number;

	return hp_take_number(cursor, 10, &number) && hp_take(cursor, ":") ? number : 0;
}

struct hp_job hp_job_read(char *const *envp)
{
	struct hp_job job = { 0 };
	const char *cursor;

	while (envp && *envp && (**envp != 'L' || !hp_string_starts(*envp, HP_JOB_VARIABLE "=")))
		envp++;
	if (!envp || !*envp)
		return job;
	cursor = *envp + strlen(HP_JOB_VARIABLE "=");
	job.leader = (int)take_field(&cursor);
	job.began_us = (int64_t)take_field(&cursor);
	job.holder = (int)take_field(&cursor);
	job.has_mount = take_field(&cursor);
	return job;
}

/*
 * On another host, in another PID namespace, or after the job, the PID may be any process's. So
 * look before opening anything. Root could open any user's files, but must not run their code.
 */
static bool is_own_holder(const struct hp_job *job, int holder, const char *index)
{
	char wanted[112], found[sizeof(wanted)] = "";
	struct stat st = { 0 };

	hp_strbuf_printf(&HP_STRBUF(wanted), "/memfd:" HP_JOB_INDEX HP_JOB_FORMAT(job));
	hp_sys(readlinkat, holder, index, found, sizeof(found) - 1);
	return hp_string_starts(found, wanted) && !hp_sys(newfstatat, holder, index, &st, 0) &&
	       st.st_uid == (uid_t)hp_sys(geteuid, 0);
}

struct hp_store hp_job_open(const struct hp_job *job, enum hp_reason *reason)
{
	const char index[] = { '0' + HP_INDEX_FD, '\0' }, next[] = { '1' + HP_INDEX_FD, '\0' };
	/* This stays with that process, even if another one gets its PID later. */
	int holder = hp_proc_open(job->holder, "fd", O_PATH | O_DIRECTORY);
	int dir = holder < 0 ? holder : -ENOENT;

	if (holder >= 0 && is_own_holder(job, holder, index))
		dir = job->has_mount ? hp_sys_open(holder, next, O_RDONLY | O_DIRECTORY) :
				       hp_sys_open(holder, index, O_RDWR);
	*reason = dir < 0 ? hp_reason_of(dir, HP_NO_JOB_CACHE) : HP_OK;
	if (dir >= 0 && !job->has_mount)
		return (struct hp_store){ dir, holder };
	hp_sys_close(holder);
	return hp_store_of(dir);
}
