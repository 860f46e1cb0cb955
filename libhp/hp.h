/*
 * libhp: put the code of large programs on 2 MiB pages. See libhp(3).
 *
 * Functions that return an int return 0 or a negative errno, unless they say otherwise. None prints
 * or exits, and all are thread-safe. Structures only ever grow at their end.
 */
#ifndef HP_H
#define HP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HP_API __attribute__((visibility("default")))

/* Such as "0.1.0". */
HP_API const char *hp_version(void);

/*
 * Marks. @index counts over the whole program header table, as `readelf -l` lists it.
 *
 * -ENOEXEC: not a sound program or library. -ERANGE: no such header. -EINVAL: not a PT_LOAD. An
 * edit is in place, and the file ends up wholly edited or unchanged.
 */
#define HP_ALL_SEGMENTS (-1L)
#define HP_CODE_SEGMENTS (-2L)

/* 1 when header @index has the mark, 0 when not. */
HP_API int hp_mark_get(const char *path, long index);
/* Adds marks. @index may be one of the two above. -EKEYREJECTED: the file has a FIPS checksum. */
HP_API int hp_mark_set(const char *path, long index);
HP_API int hp_mark_clear_all(const char *path);

#define HP_MARKED_ONLY 0x1U /* only marked segments */
#define HP_EDGES 0x2U	    /* as HUGEPAGE_EDGES=1 */

/*
 * Zero it and set @size, or pass NULL. Each string has the syntax of the variable beside it. NULL
 * takes that variable's value, or its default; but the default for @segments is "code".
 * -EINVAL: an undefined word or flag. -E2BIG: a field is set that this version does not know.
 */
struct hp_options {
	size_t size; /* sizeof(struct hp_options) */
	uint64_t flags;
	const char *segments; /* HUGEPAGE_SEGMENTS */
	const char *backends; /* HUGEPAGE_BACKEND */
	const char *only;     /* HUGEPAGE_ONLY */
	const char *skip;     /* HUGEPAGE_SKIP */
	const char *cache;    /* HUGEPAGE_CACHE */
	const char *profile;  /* HUGEPAGE_PROFILE */
};

/* What became, or would become, of one PT_LOAD. It lives as long as its report. */
struct hp_outcome {
	const char *path;
	size_t index;
	const char *kind; /* "code", "rodata" or "data" */
	uintptr_t address;
	size_t size;
	size_t huge_bytes;
	const char *backend;	 /* "pool", "thp", "shm", "copy" or "none" */
	const char *reason;	 /* "ok", or a word from libhp-preload(7) */
	const char *explanation; /* of the reason */
	const char *remedy;	 /* may be empty */
	bool marked;
	bool shared; /* with other processes, through an image */
};

struct hp_report;

/*
 * What the pool would hold of the one file @path, which is not loaded; or shm, if the backends do
 * not include the pool. huge_bytes is the memory that it would take, and address is the header's.
 */
HP_API int hp_plan_file(const char *path, const struct hp_options *options,
			struct hp_report **report);

/*
 * Remap every object that is loaded now, or the one that holds @address (-ENOENT when none does).
 * A segment that stays on small pages is an outcome, not an error. @report may be NULL.
 *
 * Without libhp-preload.so in the process, nothing makes mprotect() and its relatives work on part
 * of a pool page; a program that patches its own code should ask for "thp,shm".
 */
HP_API int hp_remap_process(const struct hp_options *options, struct hp_report **report);
HP_API int hp_remap_object(const void *address, const struct hp_options *options,
			   struct hp_report **report);

/* The outcome at @position, or NULL past the last one. */
HP_API const struct hp_outcome *hp_report_get(const struct hp_report *report, size_t position);
/* Takes NULL too. */
HP_API void hp_report_free(struct hp_report *report);

#ifdef __cplusplus
}
#endif

#endif
