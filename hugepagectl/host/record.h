/* The record of what `pool reserve` took. It lives under /run, so a reboot forgets both. */
#ifndef HUGEPAGECTL_HOST_RECORD_H
#define HUGEPAGECTL_HOST_RECORD_H

#include "hugepagectl/host/host.h"

#define HP_RECORD_DIRECTORY "/run/libhp"
#define HP_RECORD_FILE HP_RECORD_DIRECTORY "/reservation.json"

struct hp_record {
	long nr_pages;		       /* that were added to the pool */
	long nr_others;		       /* the pool's size without them */
	long node_pages[HP_MAX_NODES]; /* where the kernel put them, by node number */
	char mount[PATH_MAX];	       /* the cache; empty when there is none */
	bool made_mount, made_directory;
};

/*
 * Reads @host's record, which is empty when there is no file. Pages that someone has since taken
 * out of the pool are subtracted from ours, so that `pool release` never removes anybody else's.
 * Returns 0 or a negative errno; -EBADMSG for a damaged record, or one in a later format.
 */
int hp_record_read(const struct hp_host *host, struct hp_record *record);

/* Replaces the file atomically, or removes it when @record is empty. Needs the lock. */
int hp_record_write(const struct hp_record *record);

/* Tells the runtime how many pages are ours: see libhp/memory/pool.h. 0 or a negative errno. */
int hp_record_write_budget(const struct hp_record *record);
void hp_record_remove_budget(const struct hp_record *record);
/* How many of our pages are free, as the runtime counts them. Under a sysroot, all of them. */
long hp_record_budget_left(const struct hp_host *host, const struct hp_record *record);

/* Waits for other writers. The lock lasts until the program ends. 0 or a negative errno. */
int hp_record_lock(void);

#endif
