/*
 * The job's cache: the images that all processes under one `hugepagectl run` share. It needs no
 * directory and no mount, and the kernel frees it when the job has ended.
 *
 * `run` starts a process, the holder, that keeps the files open (hugepagectl/spawn/holder.h). The
 * job's processes open them as /proc/HOLDER/fd/N. So they inherit no descriptor, never wait for the
 * holder, and the kernel lets in only those that have its user and its privileges.
 *
 * Before Linux 6.1, a memfd cannot be given huge pages. Then the holder has a directory on a tmpfs
 * of its own, which makes every page a huge one, and no places (store.h).
 */
#ifndef HP_CACHE_JOB_H
#define HP_CACHE_JOB_H

#include "libhp/cache/store.h"

#define HP_JOB_VARIABLE "LIBHP_JOB"
/* For printf(): its value. */
#define HP_JOB_FORMAT(job)                                                                   \
	"%d:%ld:%d:%d:%d:", (job)->leader, (job)->began_us, (job)->holder, (job)->has_mount, \
		(job)->kills_for_memfd
/* The index has this name with that value behind it, which tells the holder from any process. */
#define HP_JOB_INDEX "libhp-index-" HP_IMAGE_VERSION "-"

/* Reads that variable from @envp, which may be NULL. */
struct hp_job hp_job_read(char *const *envp);

/* Whether a process of the job has found no free huge page. With @is_short, this one has. */
bool hp_job_share_shortage(const struct hp_job *job, bool is_short);

/* Opens the cache of @job. Without one, it sets *@reason. */
struct hp_store hp_job_open(const struct hp_job *job, enum hp_reason *reason);

#endif
