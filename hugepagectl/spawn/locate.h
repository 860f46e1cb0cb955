/* Finds the runtime relative to this program, so that an install works from any directory. */
#ifndef HUGEPAGECTL_SPAWN_LOCATE_H
#define HUGEPAGECTL_SPAWN_LOCATE_H

#define PRELOAD_NAME "libhp-preload.so"

/* Its real path; NULL after a message. */
const char *locate_preload(void);

/*
 * The same, but a path that LD_PRELOAD can hold. The loader splits that variable at spaces and
 * colons, expands '$', and has no escapes. A path with those gets a symlink in ~/.cache/libhp.
 */
const char *locate_preload_for_loader(void);

/* For root, whose jobs can change their user: the part of @path that shuts others out, or NULL. */
const char *locate_closed(const char *path);

#endif
