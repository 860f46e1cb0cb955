/* What a file has besides its bytes, and an edit must not lose. */
#ifndef HP_ELF_ATTRIBUTES_H
#define HP_ELF_ATTRIBUTES_H

#include <sys/types.h>

/* What the kernel takes from a file that is written to: set-id bits and capabilities. */
struct hp_privileges {
	mode_t mode;
	char capabilities[64];
	size_t capabilities_len;
};

/* Before a write. Returns 0 or a negative errno: -ENOTSUP when they could not be put back. */
int hp_privileges_save(int fd, struct hp_privileges *privileges);
/* After it. */
int hp_privileges_restore(int fd, const struct hp_privileges *privileges);

/*
 * Gives @to the owner, mode, ACL and extended attributes of @from. Returns 0 or a negative errno:
 * -ENOTSUP when this user may not.
 */
int hp_attributes_copy(int from, int to);

#endif
