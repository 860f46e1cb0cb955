/*
 * A profile says how many samples of a job fell into each block of its files. A block is 64 KiB of
 * a file, so the numbers hold at any load address. libhp-profile(5) has the text format.
 */
#ifndef HP_PROFILE_PROFILE_H
#define HP_PROFILE_PROFILE_H

#include "libhp/plan/notes.h"
#include "libhp/plan/segment.h"
#include "libhp/text/text.h"

#define HP_PROFILE_MAGIC "libhp-profile"
#define HP_PROFILE_VERSION 1
#define HP_BLOCK_SHIFT 16
#define HP_BLOCK_SIZE ((uint64_t)1 << HP_BLOCK_SHIFT)

#define HP_PROFILE_MAX_SIZE ((size_t)1 << 20) /* bytes of text */
#define HP_PROFILE_MAX_FILES 256
#define HP_PROFILE_MAX_BLOCKS 16384

struct hp_block {
	uint32_t number; /* its offset in the file, in blocks */
	uint32_t nr_samples;
};

struct hp_profile_file {
	const char *name; /* without a directory */
	uint64_t size;
	struct hp_build_id build_id;
	const struct hp_block *blocks; /* in the order of the file */
	size_t nr_blocks;
};

struct hp_profile {
	size_t mapped_size; /* of this structure and its text */
	uint64_t threshold; /* a huge page with so many samples is hot */
	size_t nr_files, nr_blocks;
	struct hp_profile_file files[HP_PROFILE_MAX_FILES];
	struct hp_block blocks[HP_PROFILE_MAX_BLOCKS];
};

/*
 * Pure. @profile starts as zeros. @text has @len bytes and room for one more; it is changed, and
 * the names point into it. False, with @error filled, for any mistake.
 */
bool hp_profile_parse(struct hp_profile *profile, char *text, size_t len,
		      struct hp_text_error *error);

/*
 * Reads the file that settings->profile_path names, if any, into settings->profile. When it is bad,
 * this fills @error, returns false, and leaves settings that select nothing.
 */
bool hp_profile_load(struct hp_settings *settings, struct hp_text_error *error);
void hp_profile_unload(struct hp_settings *settings);

#endif
