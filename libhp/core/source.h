/* The file behind a segment, proven to be the one that is mapped. Needs the lock. */
#ifndef HP_SOURCE_H
#define HP_SOURCE_H

#include <sys/stat.h>

#include "libhp/core/notes.h"
#include "libhp/core/plan.h"

struct hp_source {
	const struct hp_object *object;
	const struct hp_segment *segment;
	int fd;		  /* -1 until opened; or the program's own descriptor */
	bool is_borrowed; /* closing a descriptor would drop the program's fcntl() locks */
	int pagemap;	  /* -1 without one */
	struct stat st;
	struct hp_notes notes;
	int extra_prot; /* PROT_BTI where the loader uses it */
};

/* Checks that the segment's pages are still as the loader mapped them, and opens that file. */
enum hp_reason hp_source_open(struct hp_source *source);
void hp_source_close(struct hp_source *source);

/* Reads the file's bytes for the addresses @span to @buffer. 0 or a negative errno. */
int hp_source_read(const struct hp_source *source, struct hp_span span, void *buffer);
/* Whether @bytes equal the file's for the addresses @span. */
bool hp_source_equals(const struct hp_source *source, struct hp_span span, const void *bytes);

/*
 * Takes the next run of huge pages that nobody has patched off the front of @rest. Empty at the
 * end.
 */
struct hp_span hp_source_next_unpatched(const struct hp_source *source, struct hp_span *rest);

/* Maps the file over @span again, after a swap failed and may have left a hole. */
void hp_source_map_back(const struct hp_source *source, struct hp_span span);

/* Names the content of the segment's movable pages, across processes and containers. */
struct hp_hash hp_source_key(const struct hp_source *source);
/* Whether two different files could have that key, so that only their bytes can tell. */
bool hp_source_key_is_weak(const struct hp_source *source);

/* Never 0. The first tells inodes apart; the second also notices a file that was rewritten. */
uint64_t hp_inode_id(const struct stat *st);
uint64_t hp_file_id(const struct stat *st);

/* The reason for a failed system call: descriptors ran out, or else @otherwise. */
enum hp_reason hp_reason_of(long err, enum hp_reason otherwise);

#endif
