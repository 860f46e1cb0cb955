/* The steps of replacing code in another process, during a pause. */
#ifndef HUGEPAGECTL_ATTACH_COMMON_SWAP_H
#define HUGEPAGECTL_ATTACH_COMMON_SWAP_H

#include "hugepagectl/attach/common/objects.h"
#include "hugepagectl/attach/remote/chunks.h"

/* The first mapping that ends after @addr, read anew. It has no path. All zeros if there is none.
 */
struct hp_mapping swap_mapping_now(const struct remote *remote, uintptr_t addr);
/* Whether @now covers @span, and maps there what @seen did. */
bool swap_is_same(const struct hp_mapping *now, const struct hp_mapping *seen, struct hp_span span);

/* Whether any page of @span has been written to, and now differs from the file. */
bool swap_finds_patch(const struct hp_source *source, struct hp_span span);

/* Arguments for mmap(). */
struct map_request {
	long remote_fd; /* the descriptor's number in the process, or a negative errno */
	uint64_t offset;
	int prot, flags;
};

/* Tries a mapping of @fd in our own process. */
bool swap_can_map(int fd, int prot);

/*
 * Makes the process map that over @span. A MAP_FIXED that fails may already have unmapped the code,
 * so the caller first tries the same mapping in our own process. Checks that can fail only in the
 * other process, such as its security policy, come before the kernel unmaps anything.
 */
enum hp_reason swap_map(struct injector *injector, struct hp_span span, struct map_request request);

/* The same for @part of the file of @source, with the protection that the loader gives it. */
enum hp_reason swap_map_part(struct injector *injector, const struct hp_source *source,
			     struct hp_part part, long remote_fd);

/* hp_source_map_back() for the other process, after a swap_map() that has failed. */
void swap_fill_holes(struct injector *injector, const struct hp_source *source,
		     struct hp_span span);

/* Locks @span in memory if the rest of @loaded is locked. */
void swap_keep_lock(struct injector *injector, const struct loaded *loaded, struct hp_span span);

#endif
