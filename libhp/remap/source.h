/* The file behind a segment, proven to be the one that is mapped. Needs the lock. */
#ifndef HP_REMAP_SOURCE_H
#define HP_REMAP_SOURCE_H

#include "libhp/base/file.h"
#include "libhp/base/hash.h"
#include "libhp/base/maps.h"
#include "libhp/plan/notes.h"
#include "libhp/plan/segment.h"

struct hp_source {
	const struct hp_object *object;
	const struct hp_segment *segment;
	struct hp_file file; /* opened here, unless the program mapped it by itself */
	bool is_self_mapped;
	bool may_be_locked; /* by the program, with fcntl(), since the loader closed it */
	int pagemap;	    /* -1 without one */
	struct stat st;
	struct hp_notes notes;
	int extra_prot; /* PROT_BTI where the loader uses it */
};

/* Checks that the segment's pages are still as the loader mapped them, and opens that file. */
enum hp_reason hp_source_open(struct hp_source *source);
void hp_source_close(struct hp_source *source);

/* The parts of hp_source_open(), for a caller that has opened the file and the pagemap itself. */
enum hp_reason hp_source_check(struct hp_source *source, struct hp_span pages);
/* The same by the file @maps, which is in the format of /proc/self/maps. */
enum hp_reason hp_source_check_by(struct hp_source *source, const char *maps, struct hp_span pages);
enum hp_reason hp_source_read_notes(struct hp_source *source);
/* Whether @fd is the file of @mapped. Fills @st. */
bool hp_file_is_mapped(int fd, struct stat *st, const struct hp_mapping *mapped);

/* Reads the file's bytes for the addresses @span to @buffer. 0 or a negative errno. */
int hp_source_read(const struct hp_source *source, struct hp_span span, void *buffer);

/*
 * Takes the next run of small pages that may be private copies off the front of @rest, by the
 * pagemap alone. Empty at the end.
 */
struct hp_span hp_source_next_private(const struct hp_source *source, struct hp_span *rest);

/*
 * Takes the next run of huge pages that nobody has patched off the front of @rest. Empty at the
 * end.
 */
struct hp_span hp_source_next_unpatched(const struct hp_source *source, struct hp_span *rest);

/* The protection with which the loader maps @part of the segment. */
int hp_source_prot(const struct hp_source *source, struct hp_part part);
/* Maps the file over @span again, after a swap failed and may have left a hole. */
void hp_source_map_back(const struct hp_source *source, struct hp_span span);

/*
 * Names the content of @pages, across processes and containers, given a name for the @file. It goes
 * by their place in the file, so each offset of the object has a key of its own.
 */
struct hp_hash hp_source_key(const struct hp_source *source, struct hp_hash file,
			     const struct hp_extents *pages);

#endif
