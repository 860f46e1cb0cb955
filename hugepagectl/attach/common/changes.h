/* What `attach` or `detach` has done to one process. It is shared memory, so it has no pointers. */
#ifndef HUGEPAGECTL_ATTACH_COMMON_CHANGES_H
#define HUGEPAGECTL_ATTACH_COMMON_CHANGES_H

#include <limits.h>
#include <sys/types.h>

#include "hugepagectl/attach/remote/refusal.h"
#include "libhp/base/span.h"
#include "libhp/plan/outcome.h"

#define MAX_CHANGES 1024

/* For `attach` one segment, and for `detach` one file. */
struct change {
	char path[PATH_MAX];
	enum hp_kind kind;
	size_t size;
	struct hp_span pages;
	struct hp_remap_outcome outcome; /* its huge bytes are from smaps, afterwards */
	size_t returned_bytes;		 /* to the file */
};

struct changes {
	pid_t pid;
	char command[64];
	enum refusal refusal;
	char forbidden_call[24];
	size_t nr_pauses;
	double longest_pause;
	size_t freed_bytes; /* of images that nobody uses any more */
	size_t count;
	struct change items[MAX_CHANGES];
};

/* A new entry for @path. When the list is full, it takes the place of the last one. */
struct change *changes_add(struct changes *changes, const char *path);
size_t changes_huge_bytes(const struct changes *changes);

#endif
