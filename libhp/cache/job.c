#include "libhp/cache/job.h"

#include <string.h>

#include "libhp/base/proc.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"

#define SHORTAGE_BIT S_ISVTX /* in the mode of the index */

static const char index_name[] = { '0' + HP_INDEX_FD, '\0' };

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
	job.kills_for_memfd = take_field(&cursor);
	if (job.kills_for_memfd)
		hp_sys_forbid_memfd();
	return job;
}

/*
 * Opens the holder's directory of descriptors. That stays with the process, even if another one
 * gets its PID later. But on another host, in another PID namespace, or after the job, the PID may
 * be any process's already. Root could open any user's files, but must not run their code.
 */
static int open_holder(const struct hp_job *job, struct stat *index)
{
	int holder = job->holder ? hp_proc_open(job->holder, "fd", O_PATH | O_DIRECTORY) : -ENOENT;
	char wanted[112], found[sizeof(wanted)] = "";

	if (holder < 0)
		return holder;
	hp_sys(readlinkat, holder, index_name, found, sizeof(found) - 1);
	if (hp_string_starts(found, hp_format(wanted, "/memfd:" HP_JOB_INDEX HP_JOB_FORMAT(job))) &&
	    !hp_sys(newfstatat, holder, index_name, index, 0) &&
	    index->st_uid == (uid_t)hp_sys(geteuid, 0))
		return holder;
	hp_sys_close(holder);
	return -ENOENT;
}

bool hp_job_share_shortage(const struct hp_job *job, bool is_short)
{
	struct stat index = { 0 };
	int holder = open_holder(job, &index);

	if (holder >= 0 && is_short)
		hp_sys(fchmodat, holder, index_name, S_IRUSR | S_IWUSR | SHORTAGE_BIT);
	hp_sys_close(holder);
	return holder >= 0 && index.st_mode & SHORTAGE_BIT;
}

struct hp_store hp_job_open(const struct hp_job *job, enum hp_reason *reason)
{
	const char next[] = { '1' + HP_INDEX_FD, '\0' };
	int holder = open_holder(job, &(struct stat){ 0 }), dir = holder;

	if (holder >= 0)
		dir = job->has_mount ? hp_sys_open(holder, next, O_RDONLY | O_DIRECTORY) :
				       hp_sys_open(holder, index_name, O_RDWR);
	*reason = dir < 0 ? hp_reason_of(dir, HP_NO_JOB_CACHE) : HP_OK;
	if (dir >= 0 && !job->has_mount)
		return (struct hp_store){ dir, holder };
	hp_sys_close(holder);
	return hp_store_of(dir);
}
