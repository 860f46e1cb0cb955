/* What the user asked for. libhp-preload(7) has each variable's meaning. */
#ifndef HP_SETTINGS_SETTINGS_H
#define HP_SETTINGS_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum hp_kind {
	HP_CODE,
	HP_RODATA,
	HP_DATA,
	HP_NR_KINDS
};

enum hp_backend {
	HP_POOL,
	HP_THP,
	HP_SHM,
	HP_COPY,
	HP_NR_BACKENDS,
	HP_SMALL = HP_NR_BACKENDS /* in an outcome: no backend took the segment */
};

enum hp_variable {
	HP_VAR_LD_LIB,
	HP_VAR_LIB,
	HP_VAR_PROBE,
	HP_VAR_ELF,
	HP_VAR_INHERIT,
	HP_VAR_BACKEND,
	HP_VAR_SEGMENTS,
	HP_VAR_DATA,
	HP_VAR_EDGES,
	HP_VAR_ONLY,
	HP_VAR_SKIP,
	HP_VAR_CACHE,
	HP_VAR_CACHE_MAX,
	HP_VAR_NUMA,
	HP_VAR_LOG,
	HP_VAR_ALIGN,
	HP_VAR_COPIES,
	HP_VAR_PROFILE,
	HP_VAR_SYMBOLS,
	HP_VAR_BUDGET,
	HP_VAR_SHARE,
	HP_NR_VARIABLES
};

/* Whether @backend maps a file of ours that holds a copy of the pages: an image. */
static inline bool hp_backend_has_images(enum hp_backend backend)
{
	return backend == HP_POOL || backend == HP_SHM;
}

/* Each variable's text, or NULL. An empty text means the default too. */
struct hp_values {
	const char *of[HP_NR_VARIABLES];
};

/* What `hugepagectl run` tells its processes about their job; see libhp/cache/job.h. */
struct hp_job {
	int leader;	  /* the job's first process; 0 without `run` */
	int64_t began_us; /* on the monotonic clock */
	int holder;	  /* 0 if none could be started */
	bool has_mount;
	bool kills_for_memfd; /* a seccomp filter has killed the holder */
};

struct hp_settings {
	bool libraries; /* every library, marked or not */
	bool program;	/* the main program, marked or not */
	bool marked;	/* marked segments */
	bool vetoed;	/* LD_HUGEPAGE_LIB=0 */
	bool inherit;
	bool edges;
	bool symbols; /* in shared images */
	bool data_on_pool;
	bool image_per_node;
	bool has_budget;	 /* only the pages that `pool reserve` added */
	bool has_large_share;	 /* of a cgroup's limit; see libhp/memory/spare.h */
	bool fills_for_all;	 /* no variable sets this: only root's `cache warm` does */
	bool leaves_offsets;	 /* no plugs, and images only of files that are aligned */
	bool always_copies;	 /* even for processes that end within moments */
	bool is_profile_alone;	 /* no variable but HUGEPAGE_PROFILE selects anything */
	bool kinds_are_named;	 /* by the user, and not by the default */
	bool backends_are_named; /* likewise */
	unsigned int kinds;	 /* a bit for each enum hp_kind */
	unsigned int nr_backends;
	enum hp_backend backends[HP_NR_BACKENDS];
	size_t cache_max; /* bytes */
	/* Borrowed from the caller's strings; NULL when unset. */
	const char *only, *skip, *cache, *log, *profile_path;
	struct hp_job job; /* set by hp_job_read() */
	/* Both are set by hp_profile_load(). */
	struct hp_profile *profile;
	bool has_bad_profile;
	unsigned int undefined; /* a bit for each enum hp_variable whose value means nothing */
};

const char *hp_variable_name(enum hp_variable variable);
/* The variable that @entry ("NAME=value") sets, or HP_NR_VARIABLES. */
enum hp_variable hp_variable_of(const char *entry);
const char *hp_kind_name(enum hp_kind kind);
const char *hp_backend_name(enum hp_backend backend);

void hp_values_set(struct hp_values *values, enum hp_variable variable, const char *value);
/* Overwrites @values with our variables in @envp, which may be NULL. Whether there was any. */
bool hp_values_read(struct hp_values *values, char *const *envp);
/* The defaults, then @values. */
void hp_settings_make(struct hp_settings *settings, const struct hp_values *values);
/* Both in one, for the environment alone. */
void hp_settings_parse(struct hp_settings *settings, char *const *envp);
/* Applies one value. False when it is undefined; the defined words of a list still apply. */
bool hp_settings_set(struct hp_settings *settings, enum hp_variable variable, const char *value);
/* Whether anything at all is selected. */
bool hp_settings_active(const struct hp_settings *settings);
bool hp_settings_use(const struct hp_settings *settings, enum hp_backend backend);
void hp_settings_drop(struct hp_settings *settings, enum hp_backend backend);

/* Reads bytes, or a number such as 2 or 0.5 with K, M, G or T (also KiB or KB; always binary). */
bool hp_size_parse(const char *text, size_t *size);

#endif
