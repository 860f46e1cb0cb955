/*
 * A user's directory of shared images, MOUNT/libhp-UID. The mount is hugetlbfs for the pool, and
 * tmpfs for shm.
 *
 * An image is a file "v3-KEY", or for shm "v3s-KEY", that holds one segment's movable pages. It
 * gets its name only when it is whole, and never changes. Each process that maps it holds a shared
 * flock(), which lasts as long as the mapping. Its mtime is its last use. While it is being filled
 * it is called a draft. label.h describes the other files.
 *
 * MOUNT/libhp-all is the same for every user. Only root writes there, and only with `cache warm`,
 * for a file that everybody can read.
 */
#ifndef HP_CACHE_CACHE_H
#define HP_CACHE_CACHE_H

#include <sys/stat.h>
#include <sys/statfs.h>

#include "libhp/base/hash.h"
#include "libhp/base/span.h"
#include "libhp/plan/reason.h"
#include "libhp/settings/settings.h"

/* Where `hugepagectl pool reserve` mounts, and where the runtime looks first. */
#define HP_CACHE_MOUNT "/run/libhp/cache"
#define HP_HISTORY_MOUNT "/dev/shm" /* for waste.h */
#define HP_CACHE_PREFIX "libhp-"
#define HP_CACHE_FOR_ALL HP_CACHE_PREFIX "all"
#define HP_JOB_CACHE HP_CACHE_PREFIX "job" /* the name of its memfds, or of its directory */
/* The names of private copies. In a directory, one has its name only for a moment. */
#define HP_POOL_COPY "libhp"
#define HP_SHM_COPY "libhp-shm"
#define HP_IMAGE_VERSION "v3"
#define HP_DRAFT_ENDING ".part"
#define HP_IMAGE_NAME_SIZE 48 /* also of a draft */

/* Why a directory cannot hold images; the worst comes first. */
enum hp_mount_fault {
	HP_MOUNT_FIT,
	HP_MOUNT_WRONG_TYPE,
	HP_MOUNT_WRONG_PAGE_SIZE,
	HP_MOUNT_NOEXEC,
	/* With these two, the images that root has made for all users can still be used. */
	HP_MOUNT_READ_ONLY,
	HP_MOUNT_NOT_WRITABLE
};

struct hp_fitness {
	enum hp_backend backend; /* whose images belong on such a filesystem, or HP_SMALL */
	enum hp_mount_fault fault;
};

/* Judges a mount, but not the user's rights. Pure. */
struct hp_fitness hp_cache_judge(const struct statfs *fs);

/* The backend whose images belong on the filesystem of @fd, or HP_SMALL. */
enum hp_backend hp_cache_backend(int fd);
/* Whether that is @backend, and code can be run from there. */
bool hp_cache_is_fit(int fd, enum hp_backend backend);

/*
 * Whether a pool was given to libhp: by `pool reserve`, or by a HUGEPAGE_CACHE on hugetlbfs. Any
 * other pool may have been sized for somebody else. Changes nothing.
 */
bool hp_cache_has_given_pool(const struct hp_settings *settings);

/* Whether @st is a directory that only @uid can write to. Nobody else may put code there. */
static inline bool hp_cache_is_private(const struct stat *st, uid_t uid)
{
	return S_ISDIR(st->st_mode) && st->st_uid == uid && !(st->st_mode & (S_IWGRP | S_IWOTH));
}

/*
 * The same for a user's own directory in @mount, with one exception. Kubernetes gives a volume to
 * the pod's fsGroup, and whenever the kubelet restarts, it lets that group write everything in it.
 * We never give that right ourselves, so on such a mount it is root's decision.
 */
bool hp_cache_is_trusted(const struct stat *st, uid_t uid, int mount);

/*
 * The order in which mounts are tried when the user names none. Calls @try_mount for each until it
 * returns true, and tells whether it did. @try_table does that for the mount table's.
 */
typedef bool hp_try_mount_fn(const char *path, void *context);
bool hp_cache_search(hp_try_mount_fn *try_mount, bool (*try_table)(void *context), void *context);

/* Whether @backend looks for such a directory. shm does so only if HUGEPAGE_CACHE asks for it. */
bool hp_cache_is_wanted(const struct hp_settings *settings, enum hp_backend backend);

/*
 * Opens, and if need be makes, the directory for @backend under the mount that @settings name. For
 * the pool it may also be the mount of `pool reserve`, or any usable one if the user has named that
 * backend. Returns a descriptor, or -1 with a reason.
 */
int hp_cache_open(const struct hp_settings *settings, enum hp_backend backend,
		  enum hp_reason *reason);
/* Opens the directory for all users, or returns -1. @own is what hp_cache_open() has returned. */
int hp_cache_open_for_all(const struct hp_settings *settings, enum hp_backend backend, int own);
/* Opens, and if need be makes, the user's directory under HP_HISTORY_MOUNT; or returns -1. */
int hp_cache_open_history(void);

/* What an image's name says beside its key. */
struct hp_image_type {
	enum hp_backend backend;
	bool is_elf; /* it starts with tables for tools; see libhp/headers/tables.h */
};

/* Profilers open only the files that are named like a library, so one with tables ends in ".so". */
void hp_cache_name_image(struct hp_hash key, struct hp_image_type type,
			 char name[HP_IMAGE_NAME_SIZE]);

/* Whether @name is exactly that of an image or a draft, of any version. We remove no other file. */
bool hp_cache_is_image_name(const char *name);
/* The same for a directory. @name may also end at a slash. */
bool hp_cache_is_directory_name(const char *name);

struct hp_origin {
	enum hp_backend backend; /* HP_SMALL for a file that is not ours */
	bool is_shared;
};

/* Whether the @path that /proc/PID/maps shows is a shared image or a private copy, and whose. */
struct hp_origin hp_cache_origin(const char *path);

#endif
