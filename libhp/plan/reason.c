#include "libhp/plan/reason.h"

#include <errno.h>

/* Arrays, not pointers: the runtime would have to relocate those in every process. */
static const struct {
	char name[16];
	char text[96];
	char remedy[104];
	unsigned char unless; /* a bit for each backend with which the remedy is of no use */
} reasons[HP_NR_REASONS] = {
	[HP_OK] = { "ok", "on huge pages", "" },
	[HP_BAD_HEADER] = { "bad-header", "the program header is not one that a loader can map",
			    "relink the file" },
	[HP_NO_WHOLE_PAGE] = { "no-whole-page", "the segment covers no whole aligned 2 MiB page",
			       "if the file is larger than 2 MiB, try HUGEPAGE_EDGES=1 (run --edges)" },
	[HP_RELRO] = { "relro", "its whole pages overlap RELRO, which is never moved", "" },
	[HP_NOT_SELECTED] = { "not-selected", "no variable selects this file",
			      "set LD_HUGEPAGE_LIB=1 for libraries, HUGEPAGE_ELF=1 for the program" },
	[HP_NOT_MARKED] = { "not-marked", "the segment has no mark",
			    "mark it: hugepageedit -x FILE" },
	[HP_KIND_OFF] = { "kind-off", "this kind of segment is switched off",
			  "add it to HUGEPAGE_SEGMENTS (run --segments)" },
	[HP_MARKED_DATA] = { "marked-data",
			     "the segment has a mark, but writable data moves only when asked for",
			     "add data to HUGEPAGE_SEGMENTS (run --segments code,data)" },
	[HP_FILTERED] = { "filtered", "a file name pattern excludes the file",
			  "change HUGEPAGE_ONLY or HUGEPAGE_SKIP (run --only, --skip)" },
	[HP_NO_BACKEND] = { "no-backend", "no backend is switched on",
			    "set HUGEPAGE_BACKEND to a list from pool,thp,shm,copy" },
	[HP_HEADER_PAGE] = { "header-page",
			     "its only whole page stays on the file, so that programs can find the file",
			     "add thp to HUGEPAGE_BACKEND", 1 << HP_THP },
	[HP_EXEC_ONLY] = { "exec-only", "the segment is unreadable, so a copy could not be checked",
			   "add thp to HUGEPAGE_BACKEND", 1 << HP_THP },
	[HP_WRITABLE_CODE] = { "writable-code", "the segment is both writable and executable",
			       "link code and data into separate segments" },
	[HP_STATIC] = { "static", "a static program ignores LD_PRELOAD",
			"link it dynamically, or call hp_remap_process() from libhp.a" },
	[HP_SET_ID] = { "set-id", "a set-id program, or one with capabilities, ignores LD_PRELOAD",
			"run a copy without the privilege, as the user that it needs" },
	[HP_ALREADY] = { "already", "the segment was remapped before", "" },
	[HP_THREADS] = { "threads", "other threads could write to the segment while it moves",
			 "load the library before the program starts threads" },
	[HP_MODIFIED] = { "modified", "pages that were patched in memory stay as they are",
			  "build with -fPIC; remove breakpoints and uprobes" },
	[HP_MAPPING_CHANGED] = { "mapping-changed",
				 "the segment is no longer as the loader mapped it",
				 "switch the program's own remapping off" },
	[HP_FILE_CHANGED] = { "file-changed", "the file that was mapped is replaced or unreadable",
			      "restart the program, and let it read its own files" },
	[HP_NO_PROC] = { "no-proc", "/proc/self/maps cannot be read", "mount /proc" },
	[HP_NO_DESCRIPTOR] = { "no-descriptor", "no file descriptor is free", "raise ulimit -n" },
	[HP_FSIZE_LIMIT] = { "fsize-limit", "RLIMIT_FSIZE is smaller than the segment",
			     "raise ulimit -f, or fill the image first: hugepagectl cache warm FILE" },
	[HP_TABLE_FULL] = { "table-full", "the process has too many remapped segments",
			    "select fewer files with HUGEPAGE_ONLY" },
	[HP_REFUSED] = { "refused", "the kernel refused a system call",
			 "allow the calls that docs/safety.md lists in the seccomp or LSM policy" },
	[HP_NO_HOOKS] = { "no-hooks",
			  "the program uses RTLD_DEEPBIND or dlmopen, which bypass the hooks that this backend needs",
			  "add shm to HUGEPAGE_BACKEND (run --backend)", 1 << HP_SHM },
	[HP_THP_DISABLED] = { "thp-disabled",
			      "the program, or its parent, has turned transparent huge pages off with PR_SET_THP_DISABLE",
			      "if it does that itself, start it under hugepagectl run, which comes first; or use the pool" },
	[HP_POOL_EMPTY] = { "pool-empty", "the host has no pool of 2 MiB pages",
			    "as root: hugepagectl pool reserve SIZE (hugepagectl run --report tells the size)" },
	[HP_POOL_SHORT] = { "pool-short", "the pool has too few free pages",
			    "as root: hugepagectl pool reserve SIZE (hugepagectl run --report tells the size)" },
	[HP_CGROUP_LIMIT] = { "cgroup-limit",
			      "the pool has free pages, but a limit of the cgroup denies them",
			      "raise hugetlb.2MB.max or memory.max, or widen the cpuset; hugepagectl check tells which" },
	[HP_NUMA_POLICY] = { "numa-policy",
			     "the NUMA nodes that the process is bound to have no pages",
			     "reserve pages on those nodes (see hugepagectl pool show)" },
	[HP_CACHE_FULL] = { "cache-full", "the image would take the cache over its size limit",
			    "raise HUGEPAGE_CACHE_MAX, or the size= of the cache's mount" },
	[HP_NO_CACHE] = { "no-cache",
			  "libhp was given no mount for shared images that this user can write to and execute from",
			  "as root: hugepagectl pool reserve SIZE; or set HUGEPAGE_CACHE" },
	[HP_NO_JOB_CACHE] = { "no-job-cache",
			      "the process cannot reach the job's cache: that has ended, or belongs to another user or host",
			      "start this program with a hugepagectl run of its own" },
	[HP_CACHE_UNSAFE] = { "cache-unsafe",
			      "the cache holds something that is not this user's own",
			      "remove libhp-UID from the cache's mount, or set HUGEPAGE_CACHE" },
	[HP_RANDOM_PHASE] = { "random-phase",
			      "its offset from a 2 MiB boundary varies, so other processes cannot share its image",
			      "hugepageedit --align FILE" },
	[HP_THP_OFF] = { "thp-off", "transparent huge pages are switched off",
			 "as root: echo madvise > /sys/kernel/mm/transparent_hugepage/enabled" },
	[HP_THP_UNALIGNED] = { "thp-unaligned",
			       "thp needs a file that is loaded at a 2 MiB boundary, and this one is not",
			       "hugepageedit --align FILE; or add shm to HUGEPAGE_BACKEND (run --backend)" },
	[HP_THP_UNSUPPORTED] = { "thp-unsupported",
				 "the kernel has no 2 MiB transparent huge pages for this mapping",
				 "add shm or pool to HUGEPAGE_BACKEND (run --backend)",
				 1 << HP_SHM | 1 << HP_POOL },
	[HP_THP_SHORT] = { "thp-short", "the kernel could not make transparent huge pages just now",
			   "run sync if the file is new, and try again" },
	[HP_SHM_UNSUPPORTED] = { "shm-unsupported",
				 "shm needs MADV_COLLAPSE (Linux 6.1, or a backport), or run with user namespaces allowed",
				 "add copy to HUGEPAGE_BACKEND (run --backend); or as root: hugepagectl pool reserve SIZE" },
	[HP_SHM_SHORT] = { "shm-short",
			   "the kernel could not find free 2 MiB pages for a copy just now",
			   "try again; or as root: hugepagectl pool reserve SIZE" },
	[HP_MEMORY_SHORT] = { "memory-short",
			      "the host or the cgroup has too little memory to spare for a copy",
			      "copy only the hot pages (hugepagectl profile), raise the limit, or set HUGEPAGE_SHARE=1/16" },
	[HP_MEMORY_UNKNOWN] = { "memory-unknown",
				"the free memory of the host, or the limit of the cgroup, cannot be read",
				"mount /proc, and the cgroup filesystem at /sys/fs/cgroup; or use the backend copy" },
	[HP_LAZY_BSS] = { "lazy-bss",
			  "over 32 MiB of BSS stay on small pages, so that they stay sparse", "" },
	[HP_GPU_PAYLOAD] = { "gpu-payload", "pages that hold programs for a GPU are never moved",
			     "" },
	[HP_TOO_LARGE] = { "too-large", "over 256 MiB of constants move only when asked for",
			   "name rodata in HUGEPAGE_SEGMENTS (run --segments)" },
	[HP_UNPROVEN_FILE] = { "unproven-file",
			       "its filesystem can hide changes to the file, so no image of it is shared",
			       "keep it on ext4, XFS or Btrfs, not on tmpfs; link it with --build-id" },
	[HP_TEMPORARY_FILE] = { "temporary-file",
				"the process seems to have just written the file itself, so no image of it is kept",
				"" },
	[HP_SHORT_LIVED] = { "short-lived",
			     "recent runs of this program, with similar arguments, ended too soon to gain from their copies",
			     "set HUGEPAGE_COPIES=always; or for a process that runs: hugepagectl attach --backend shm PID" },
	[HP_BAD_PROFILE] = { "bad-profile", "the profile cannot be read or has a mistake",
			     "hugepagectl check names the line; or unset HUGEPAGE_PROFILE" },
	[HP_NOT_IN_PROFILE] = { "not-in-profile", "the profile does not list this file", "" },
	[HP_COLD] = { "cold", "the profile has no hot page in this segment", "" },
	[HP_STALE_PROFILE] = { "stale-profile",
			       "the profile is stale: it is of another build, so the whole segment counts",
			       "make a new one: hugepagectl profile -o FILE" },
	[HP_NO_SYMBOLS] = { "no-symbols",
			    "symbols need a shared image, section headers, and code in one piece",
			    "with shm, set HUGEPAGE_CACHE to a directory on tmpfs; or leave this file out with HUGEPAGE_SKIP" },
	[HP_FILE_LOCKED] = { "file-locked",
			     "the process would lose its POSIX lock on the file by mapping it again",
			     "try again when it has released the lock" },
	[HP_OVER_BUDGET] = { "over-budget",
			     "only the pages that pool reserve added may be used, and too few of them are free",
			     "as root: hugepagectl pool reserve SIZE (hugepagectl run --report tells the size)" },
};

const char *hp_reason_name(enum hp_reason reason)
{
	return reasons[reason].name;
}

const char *hp_reason_text(enum hp_reason reason)
{
	return reasons[reason].text;
}

const char *hp_reason_remedy(enum hp_reason reason)
{
	return reasons[reason].remedy;
}

const char *hp_reason_remedy_under(const struct hp_settings *settings, enum hp_reason reason)
{
	for (unsigned int i = 0; i < settings->nr_backends; i++) {
		if (reasons[reason].unless & 1 << settings->backends[i])
			return "";
		if (reason == HP_THP_UNALIGNED && hp_backend_has_images(settings->backends[i]))
			return "hugepageedit --align FILE";
	}
	if (reason == HP_NO_WHOLE_PAGE && settings->edges)
		return "";
	if (reason == HP_RANDOM_PHASE && settings->leaves_offsets)
		return "hugepageedit --align FILE; or unset HUGEPAGE_ALIGN (run --align=off sets it)";
	return hp_reason_remedy(reason);
}

enum hp_reason hp_reason_of(long err, enum hp_reason otherwise)
{
	return err == -EMFILE || err == -ENFILE ? HP_NO_DESCRIPTOR : otherwise;
}
