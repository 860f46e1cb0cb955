/* hugepagectl pool release: gives back what is in the record. What is in use stays there. */
#include <errno.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <unistd.h>

#include "hugepagectl/host/images.h"
#include "hugepagectl/pool/pool.h"
#include "libhp/format/format.h"

/* Removes the unused images, and returns the pages of the others. */
static long prune(const char *mount)
{
	struct hp_images images;
	size_t size = 0;

	hp_images_list(mount, &images);
	for (size_t i = 0; i < images.count; i++)
		if (!hp_image_remove(&images.items[i]))
			size += images.items[i].size;
	free(images.items);
	return (long)(size / HP_HUGE_SIZE);
}

/* Returns the pages that stay in the cache, or a negative errno. */
static long remove_cache(struct pool_request *request)
{
	struct hp_record *record = &request->record;
	const char *word = cli_quote(record->mount);
	const char *command = cli_format(
		record->made_mount ? "umount %s" : "HUGEPAGE_CACHE=%s hugepagectl cache prune",
		word);

	if (pool_is_mounted(&request->host, record->mount) && pool_step(request, command)) {
		long nr_in_use = prune(record->mount);

		/* If only containers use images, umount() succeeds, and nobody could prune them
		 * later. */
		if (nr_in_use && !record->made_mount)
			return nr_in_use;
		/* While our own mount stays, every file in it counts, and not only the images. */
		if (nr_in_use || (record->made_mount && umount2(record->mount, UMOUNT_NOFOLLOW)))
			return nr_in_use || errno == EBUSY ? hp_mount_pages(record->mount) : -errno;
	}
	if (record->made_directory && pool_step(request, cli_format("rmdir %s", word)))
		rmdir(record->mount);
	record->made_mount = record->made_directory = false;
	*record->mount = '\0';
	return 0;
}

/* Left alone, the kernel would free pages from every node in turn, whoever had added them. */
static void shrink_own_nodes(struct hp_record *record, long nr_pages)
{
	for (long node = 0; node < HP_MAX_NODES && nr_pages; node++) {
		const char *sysfs = hp_pool_of_node(HP_LIVE, node, HP_HUGE_SIZE);
		struct hp_pool pool = pool_read(sysfs);
		long share = MIN(nr_pages, MIN(record->node_pages[node], pool.nr_free));

		if (!share || pool_resize(sysfs, pool.nr_pages - share))
			continue;
		record->node_pages[node] -= share;
		nr_pages -= share;
	}
}

static int shrink(struct hp_record *record, long nr_in_cache)
{
	struct hp_pool pool = pool_read(HP_POOL_SYSFS);
	/* Our pages that are still in the cache stay. Never free somebody else's instead. */
	long nr_pages = MIN(record->nr_pages - nr_in_cache, pool.nr_free - pool.nr_reserved);
	int err;

	if (nr_pages <= 0)
		return 0;
	/* Kernels disagree on whether a node's size counts surplus pages. */
	if (!pool.nr_surplus)
		shrink_own_nodes(record, nr_pages);
	err = pool_resize(HP_POOL_SYSFS, pool.nr_pages - nr_pages);
	record->nr_pages = MAX(pool_read(HP_POOL_SYSFS).nr_pages - record->nr_others, 0);
	return err;
}

static int release(struct pool_request *request)
{
	struct hp_record *record = &request->record;
	long nr_in_cache;
	int err, write_err;

	if (!request->dry_run)
		hp_record_remove_budget(record);
	nr_in_cache = remove_cache(request);
	err = (int)MIN(nr_in_cache, 0);
	/* Last, because the cache's images hold pages until they are removed. */
	if (!err && record->nr_pages &&
	    pool_step(request, cli_format(POOL_RESIZE_COMMAND, record->nr_others)))
		err = shrink(record, nr_in_cache);
	/* Also after a failure, so that the record lists only what is left. */
	write_err = request->dry_run ? 0 : hp_record_write(record);
	return err ? err : write_err;
}

static int warn_of_remains(const struct hp_record *record)
{
	fflush(stdout);
	if (record->nr_pages)
		cli_warn(
			"%s still in use%s, then release again",
			hp_format_pages(record->nr_pages).text,
			*record->mount ?
				"; end the programs that use them (see 'hugepagectl status --all')" :
				", and not by shared images; end the programs that hold private copies (see 'hugepagectl status --all') or that took free pages, as PostgreSQL does");
	else if (*record->mount)
		cli_warn(
			"%s is still in use, and stays mounted; end the programs that use it, then release again",
			record->mount);
	return record->nr_pages || *record->mount ? EXIT_FINDING : EXIT_FINE;
}

int pool_release(struct pool_request *request)
{
	const struct hp_record *record = &request->record;
	bool has_any = record->nr_pages || *record->mount;
	long nr_before = record->nr_pages;
	int err = release(request);
	long nr_released = nr_before - record->nr_pages,
	     nr_total = record->nr_others + record->nr_pages;

	if (err)
		return cli_error(
			"cannot give back the reservation: %s; see the steps with --dry-run",
			strerror(-err));
	if (request->dry_run && request->as_json)
		cli_print_json(stdout, json_pack("{sO}", "steps", request->steps));
	else if (request->dry_run)
		pool_print_steps(request);
	else if (request->as_json)
		cli_print_json(
			stdout,
			json_pack("{sI sI sI so}", "released_pages", (json_int_t)nr_released,
				  "reserved_pages", (json_int_t)record->nr_pages, "total_pages",
				  (json_int_t)nr_total, "mount",
				  *record->mount ? hp_json_name(record->mount) : json_null()));
	else if (has_any)
		printf("Gave back %s; the pool has %ld.\n", hp_format_pages(nr_released).text,
		       nr_total);
	else
		puts("Nothing is reserved, so there is nothing to give back.");
	return request->dry_run ? EXIT_FINE : warn_of_remains(record);
}
