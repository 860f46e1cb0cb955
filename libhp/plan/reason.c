#include "libhp/plan/reason.h"

#include <errno.h>

/* Arrays, not pointers: the runtime would have to relocate those in every process. */
static const struct {
	char name[16];
	char text[96];
	char remedy[104];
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
	[HP_FILTERED] = { "filtered", "a file name pattern excludes the file",
			  "change HUGEPAGE_ONLY or HUGEPAGE_SKIP (run --only, --skip)" },
	[HP_NO_BACKEND] = { "no-backend", "no backend is switched on",
			    "set HUGEPAGE_BACKEND to a list from pool,thp,copy" },
	[HP_HEADER_PAGE] = { "header-page",
			     "its only whole page stays on the file, so that programs can find the file",
			     "add thp to HUGEPAGE_BACKEND" },
	[HP_EXEC_ONLY] = { "exec-only", "the segment is unreadable, so a copy could not be checked",
			   "add thp to HUGEPAGE_BACKEND" },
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
			    "raise HUGEPAGE_CACHE_MAX, or the size= of the hugetlbfs mount" },
	[HP_NO_CACHE] = { "no-cache",
			  "there is no 2 MiB hugetlbfs mount that this user can write to and execute from",
			  "as root: hugepagectl pool reserve SIZE; or set HUGEPAGE_CACHE" },
	[HP_CACHE_UNSAFE] = { "cache-unsafe",
			      "the cache holds something that is not this user's own",
			      "remove libhp-UID from the hugetlbfs mount, or set HUGEPAGE_CACHE" },
	[HP_RANDOM_PHASE] = { "random-phase",
			      "its offset from a 2 MiB boundary varies, so other processes cannot share its image",
			      "hugepageedit --align FILE" },
	[HP_THP_OFF] = { "thp-off", "transparent huge pages are switched off",
			 "as root: echo madvise > /sys/kernel/mm/transparent_hugepage/enabled" },
	[HP_THP_UNALIGNED] = { "thp-unaligned",
			       "thp needs a file that is loaded at a 2 MiB boundary, and this one is not",
			       "hugepageedit --align FILE; or add pool to HUGEPAGE_BACKEND (run --backend)" },
	[HP_THP_UNSUPPORTED] = { "thp-unsupported",
				 "the kernel has no 2 MiB transparent huge pages for this mapping",
				 "add pool or copy to HUGEPAGE_BACKEND (run --backend)" },
	[HP_THP_SHORT] = { "thp-short", "the kernel could not make transparent huge pages just now",
			   "run sync if the file is new, and try again" },
	[HP_LAZY_BSS] = { "lazy-bss", "BSS stays on small pages, so that it stays sparse",
			  "up to 32 MiB move when HUGEPAGE_SEGMENTS names data (run --segments)" },
	[HP_GPU_PAYLOAD] = { "gpu-payload", "pages that hold programs for a GPU are never moved",
			     "" },
	[HP_TOO_LARGE] = { "too-large",
			   "over 256 MiB of constants, or 32 MiB of data, move only when asked for",
			   "name rodata or data in HUGEPAGE_SEGMENTS (run --segments)" },
	[HP_UNPROVEN_FILE] = { "unproven-file",
			       "its filesystem can hide changes to the file, so no image of it is shared",
			       "keep it on ext4, XFS or Btrfs, not on tmpfs; link it with --build-id" },
	[HP_SHORT_LIVED] = { "short-lived",
			     "recent processes ended too soon to gain from a private copy, so none is made for 30 s",
			     "fix the other reason, so that the file is shared; or set HUGEPAGE_COPIES=always" },
	[HP_BAD_PROFILE] = { "bad-profile", "the profile cannot be read or has a mistake",
			     "hugepagectl check names the line; or unset HUGEPAGE_PROFILE" },
	[HP_NOT_IN_PROFILE] = { "not-in-profile", "the profile does not list this file", "" },
	[HP_COLD] = { "cold", "the profile has no hot page in this segment", "" },
	[HP_STALE_PROFILE] = { "stale-profile",
			       "the profile is stale: it is of another build, so the whole segment counts",
			       "make a new one: hugepagectl profile -o FILE" },
	[HP_NO_SYMBOLS] = { "no-symbols",
			    "symbols need a shared image, section headers, and code in one piece",
			    "for names in crash traces, leave this file out with HUGEPAGE_SKIP (run --skip)" },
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
	bool has_pool = hp_settings_use(settings, HP_POOL);
	bool names_data = settings->kinds_are_named && settings->kinds & 1U << HP_DATA;

	if ((reason == HP_NO_WHOLE_PAGE && settings->edges) ||
	    (reason == HP_LAZY_BSS && names_data))
		return "";
	if ((reason == HP_HEADER_PAGE || reason == HP_EXEC_ONLY) &&
	    hp_settings_use(settings, HP_THP))
		return "";
	if (reason == HP_THP_UNALIGNED && has_pool)
		return "hugepageedit --align FILE";
	/* The pool has given a reason of its own, with a remedy. */
	if (reason == HP_THP_UNSUPPORTED && has_pool)
		return "";
	if (reason == HP_THP_UNSUPPORTED && hp_settings_use(settings, HP_COPY))
		return "add pool to HUGEPAGE_BACKEND (run --backend)";
	if (reason == HP_RANDOM_PHASE && settings->leaves_offsets)
		return "hugepageedit --align FILE; or unset HUGEPAGE_ALIGN (run --align=off sets it)";
	return hp_reason_remedy(reason);
}

enum hp_reason hp_reason_of(long err, enum hp_reason otherwise)
{
	return err == -EMFILE || err == -ENFILE ? HP_NO_DESCRIPTOR : otherwise;
}
