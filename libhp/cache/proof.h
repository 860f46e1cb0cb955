/*
 * The proof that an image equals its file, without reading either.
 *
 * An image is named for the file's inode and change time. That is enough if every later change to
 * the file also changes that time, and if no other file can have the same inode and time. Whoever
 * fills an image makes sure of the first, so that finding it later needs only the name.
 */
#ifndef HP_CACHE_PROOF_H
#define HP_CACHE_PROOF_H

#include <sys/stat.h>

#include "libhp/base/hash.h"
#include "libhp/plan/notes.h"

/* A name for the file as it is now, in every process and container. False when there is none. */
bool hp_proof_identify(int fd, const struct stat *st, const struct hp_notes *notes,
		       struct hp_hash *name);

/*
 * The key in the directory for all users. The hash can be forged, so half of this key is the owner
 * and the group that can write the file. Then no user can make a file that has the key of another
 * user's file.
 */
struct hp_hash hp_proof_key_for_all(struct hp_hash key, const struct stat *st);

/* Whether the file's filesystem can give the rest of the proof. */
bool hp_proof_is_possible(int fd, const struct stat *st);
/* Before the fill: makes sure that any change from now on gives the file another time. */
bool hp_proof_begin(int fd, const struct stat *st);
/* After the fill: whether the file is unchanged. */
bool hp_proof_holds(int fd, const struct stat *st);

#endif
