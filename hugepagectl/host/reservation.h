/*
 * Growing the pool and mounting the cache, and undoing both. The caller holds the record's lock.
 * Each function keeps @record and its file up to date, and returns 0 or a negative errno.
 */
#ifndef HUGEPAGECTL_HOST_RESERVATION_H
#define HUGEPAGECTL_HOST_RESERVATION_H

#include "hugepagectl/host/record.h"

#define HP_MOUNT_SOURCE "libhp"
#define HP_MOUNT_DATA "pagesize=2M,mode=1777"
/* As mount(8) and fstab spell what hp_reservation_mount() asks for. */
#define HP_MOUNT_OPTIONS HP_MOUNT_DATA ",nosuid,nodev"

/* Whether @directory is the top of a hugetlbfs mount with 2 MiB pages. */
bool hp_reservation_is_mounted(const struct hp_host *host, const char *directory);

/* Makes @directory the cache, and mounts it if need be. -ENOTEMPTY rather than hide files. */
int hp_reservation_mount(const struct hp_host *host, struct hp_record *record,
			 const char *directory);
/* Grows the reservation to @nr_pages, or as far as the kernel can. */
int hp_reservation_grow(struct hp_record *record, long nr_pages);

/*
 * Removes the cache's unused images, unmounts it if we mounted it and nothing uses it, and shrinks
 * the pool by our pages that are free. What is in use stays in @record.
 */
int hp_reservation_release(const struct hp_host *host, struct hp_record *record);

#endif
