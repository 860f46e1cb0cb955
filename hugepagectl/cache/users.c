#include "hugepagectl/cache/users.h"

#include "hugepagectl/proc/mappings.h"
#include "hugepagectl/proc/process_tree.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/map.h"

/* By inode, since a container has the mount under another path. 0 when it is none of ours. */
static size_t *number_of(struct map *numbers, dev_t device, ino_t inode)
{
	return map_at(numbers, "%ju %ju", (uintmax_t)device, (uintmax_t)inode);
}

static void add_process(struct image_users *all, struct map *numbers, pid_t pid)
{
	struct mappings mappings;

	mappings_read(pid, &mappings);
	for (size_t i = 0; i < mappings.count; i++) {
		const struct hp_mapping *each = &mappings.items[i];
		size_t number =
			mapping_is_image(each) ? *number_of(numbers, each->device, each->inode) : 0;
		struct image_users *users = number ? &all[number - 1] : NULL;

		if (users && (!users->count || users->pids[users->count - 1] != pid))
			*cli_append(users->pids, users->count) = pid;
	}
	mappings_free(&mappings);
}

struct image_users *image_users_find(const struct hp_images *images)
{
	struct image_users *all = cli_must(calloc(images->count + 1, sizeof(*all)));
	struct map numbers = { 0 };
	bool is_any_used = false;
	pid_t *pids = NULL;
	size_t count;

	for (size_t i = 0; i < images->count; i++) {
		*number_of(&numbers, images->items[i].device, images->items[i].inode) = i + 1;
		is_any_used |= images->items[i].in_use;
	}
	count = is_any_used ? process_list(&pids) : 0;
	for (size_t i = 0; i < count; i++)
		add_process(all, &numbers, pids[i]);
	map_free(&numbers);
	free(pids);
	return all;
}

void image_users_free(struct image_users *users, size_t count)
{
	for (size_t i = 0; i < count; i++)
		free(users[i].pids);
	free(users);
}
