/*
 * The steps of `pool reserve` and `pool release`. They are decided here and nowhere else:
 * reservation.h performs the list, and --dry-run prints it as shell commands. Nothing here reads or
 * changes the system.
 */
#ifndef HUGEPAGECTL_POOL_STEPS_H
#define HUGEPAGECTL_POOL_STEPS_H

#include "hugepagectl/host/record.h"

#define HP_MOUNT_SOURCE "libhp"
/* The size is no real limit. It makes the kernel count the pages, for the budget. */
#define HP_MOUNT_DATA "pagesize=2M,size=1T,mode=1777"
/* As mount(8) and fstab spell what HP_STEP_MOUNT asks for. */
#define HP_MOUNT_OPTIONS HP_MOUNT_DATA ",nosuid,nodev"

enum hp_step_type {
	/* reserve */
	HP_STEP_MAKE_DIRECTORY, /* or accept an empty one */
	HP_STEP_MOUNT,
	HP_STEP_RECORD_CACHE,
	HP_STEP_GROW,
	/* release */
	HP_STEP_PRUNE,	 /* remove the unused images from somebody else's mount */
	HP_STEP_UNMOUNT, /* remove them from our own mount, then unmount it */
	HP_STEP_REMOVE_DIRECTORY,
	HP_STEP_FORGET_CACHE,
	HP_STEP_SHRINK
};
#define HP_NR_STEP_TYPES (HP_STEP_SHRINK + 1)

struct hp_steps {
	enum hp_step_type list[HP_NR_STEP_TYPES]; /* in order; no type comes twice */
	size_t count;
	char directory[PATH_MAX]; /* of the cache */
	long nr_pool_pages;	  /* the size of the whole pool, if every step succeeds in full */
};

/* The steps that bring the reservation to at least @nr_pages, with its cache at @directory. */
void hp_steps_to_reserve(const struct hp_host *host, const struct hp_record *record, long nr_pages,
			 const char *directory, struct hp_steps *steps);
/* The steps that give back all that is in @record. */
void hp_steps_to_release(const struct hp_host *host, const struct hp_record *record,
			 struct hp_steps *steps);

bool hp_steps_have(const struct hp_steps *steps, enum hp_step_type type);

/* Shell commands. They keep no record, and do not check whether anything is in use. */
struct hp_script {
	char *commands[HP_NR_STEP_TYPES];
	size_t count;
};

/* Exits without memory, as cli_must() does. */
void hp_script_make(const struct hp_steps *steps, struct hp_script *script);
void hp_script_free(struct hp_script *script);

#endif
