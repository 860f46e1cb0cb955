#include "hugepagectl/cache/users.h"

#include "hugepagectl/proc/mappings.h"
#include "hugepagectl/proc/process_tree.h"
#include "hugepagectl/util/cli.h"

/* By inode, since a container has the mount under another path. */
static void note_user(const struct hp_images *images, const struct hp_mapping *mapping, pid_t pid,
		      struct image_users *all)
{
	for (size_t i = 0; i < images->count; i++) {
		struct image_users *users = &all[i];

		if (images->items[i].device == mapping->device &&
		    images->items[i].inode == mapping->inode &&
		    (!users->count || users->pids[users->count - 1] != pid))
			*cli_append(users->pids, users->count) = pid;
	}
}

struct image_users *image_users_find(const struct hp_images *images)
{
	struct image_users *all = cli_must(calloc(images->count + 1, sizeof(*all)));
	struct mappings mappings;
	bool is_any_used = false;
	pid_t *pids = NULL;
	size_t count;

	for (size_t i = 0; i < images->count; i++)
		is_any_used |= images->items[i].in_use;
	count = is_any_used ? process_list(&pids) : 0;
	for (size_t i = 0; i < count; i++) {
		mappings_read(pids[i], &mappings);
		for (size_t j = 0; j < mappings.count; j++)
			if (mapping_is_image(&mappings.items[j]))
				note_user(images, &mappings.items[j], pids[i], all);
		mappings_free(&mappings);
	}
	free(pids);
	return all;
}

void image_users_free(struct image_users *users, size_t count)
{
	for (size_t i = 0; i < count; i++)
		free(users[i].pids);
	free(users);
}
