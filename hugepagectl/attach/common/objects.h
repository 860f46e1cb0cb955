/* The large programs and libraries that another process has loaded, found from its mappings. */
#ifndef HUGEPAGECTL_ATTACH_COMMON_OBJECTS_H
#define HUGEPAGECTL_ATTACH_COMMON_OBJECTS_H

#include "hugepagectl/attach/remote/remote.h"
#include "libhp/elf/file.h"
#include "libhp/remap/move.h"

struct loaded {
	char *path; /* as the process has it */
	/* HP_FILE_CHANGED when we cannot open the file. Then only path and code_bytes are set. */
	enum hp_reason reason;
	size_t code_bytes; /* of the mapping by which it was found */
	struct hp_elf elf;
	struct hp_object object;
	struct hp_mapping on_file; /* one that has not been moved; its path is not valid */
	bool is_ready;		   /* the loader has finished with it */
};

struct objects {
	struct loaded *items; /* in address order */
	size_t count;
};

void objects_find(const struct remote *remote, struct objects *objects);
void objects_free(struct objects *objects);

/* Whether remote->mappings still have @loaded at the same address. */
bool loaded_is_mapped(const struct remote *remote, const struct loaded *loaded);

/* What the runtime's checks need, for a segment of @loaded. */
struct hp_source loaded_source(const struct remote *remote, const struct loaded *loaded,
			       const struct hp_segment *segment);

/*
 * Starts @move, which has its settings, for the program header @index. The move points to @segment.
 * False for a segment that is writable, that the settings do not select, or that has no huge page.
 */
bool loaded_start_move(const struct remote *remote, const struct loaded *loaded, size_t index,
		       struct hp_segment *segment, struct hp_move *move);

/* Whether the process has a POSIX lock on the file. Closing any descriptor of it would drop that.
 */
bool loaded_is_locked(const struct remote *remote, const struct loaded *loaded);

#endif
