#include "hugepagectl/attach/detach/detach.h"

#include <libgen.h>
#include <string.h>

#include "hugepagectl/attach/detach/put_back.h"
#include "hugepagectl/proc/usage.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/string.h"
#include "libhp/cache/store.h"

/* Fills @segment for the program header @index. Whether any of it has to go back to the file. */
static bool is_moved_segment(const struct remote *remote, const struct loaded *loaded, size_t index,
			     struct hp_segment *segment)
{
	return hp_segment_describe(&loaded->object, index, true, segment) &&
	       segment->kind != HP_DATA && put_back_is_needed(remote, segment);
}

/* The process may unload a library meanwhile. Our checks then fail, but nothing is left to do. */
static bool is_still_moved(struct remote *remote, const struct loaded *loaded)
{
	struct hp_segment segment;

	if (remote_read_mappings(remote))
		return true;
	for (size_t i = 0; i < loaded->object.nr_phdr; i++)
		if (is_moved_segment(remote, loaded, i, &segment))
			return loaded_is_mapped(remote, loaded);
	return false;
}

static enum refusal detach_object(struct remote *remote, const struct loaded *loaded,
				  struct changes *changes)
{
	struct put_back back = { .remote = remote, .loaded = loaded };
	enum refusal refusal = REFUSAL_NONE;
	struct hp_segment segment;
	struct change *change;

	for (size_t i = 0; i < loaded->object.nr_phdr && !refusal; i++) {
		if (!is_moved_segment(remote, loaded, i, &segment))
			continue;
		if (loaded_is_locked(remote, loaded))
			back.reasons |= HP_REASON_BIT(HP_FILE_LOCKED);
		else if (remote->nr_pauses || !(refusal = chunks_check_process(remote)))
			refusal = put_back_segment(&back, &segment);
	}
	if (back.reasons && !is_still_moved(remote, loaded))
		back.reasons = 0;
	if (back.bytes || back.reasons) {
		change = changes_add(changes, loaded->path);
		change->returned_bytes = back.bytes;
		change->outcome.reasons = back.reasons;
	}
	return refusal;
}

/* @numbers has the index plus 1 of the first change for each path. */
static struct change *change_for(struct changes *changes, struct map *numbers, const char *path)
{
	size_t number = *map_at(numbers, "%s", path);

	return number ? &changes->items[number - 1] : changes_add(changes, path);
}

/* This also finds the code of a file that we could not open. */
static void note_what_stays(pid_t pid, const struct objects *objects, enum refusal refusal,
			    struct changes *changes)
{
	struct map numbers = { 0 }, is_open = { 0 };
	struct hp_usage usage;

	for (size_t i = changes->count; i > 0; i--)
		*map_at(&numbers, "%s", changes->items[i - 1].path) = i;
	for (size_t i = 0; i < objects->count; i++)
		*map_at(&is_open, "%s", objects->items[i].path) |= !objects->items[i].reason;
	hp_usage_read(pid, &usage);
	for (struct hp_file_usage *file = usage.files; file < usage.files + usage.nr_files;
	     file++) {
		size_t moved =
			file->bytes_on[HP_POOL] + file->bytes_on[HP_SHM] + file->bytes_on[HP_COPY];
		struct hp_remap_outcome *outcome;

		if (!moved)
			continue;
		outcome = &change_for(changes, &numbers, file->path)->outcome;
		outcome->huge_bytes = moved;
		if (!outcome->reasons && !refusal)
			outcome->reasons = HP_REASON_BIT(*map_at(&is_open, "%s", file->path) ?
								 HP_MAPPING_CHANGED :
								 HP_FILE_CHANGED);
	}
	hp_usage_free(&usage);
	map_free(&is_open);
	map_free(&numbers);
}

/* Returns the bytes freed. An image stays if a process maps it, or it is for all users. */
static size_t drop_image(const struct remote *remote, const struct hp_mapping *image)
{
	char *copy = cli_must(strdup(image->path));
	const char *name = hp_string_base_name(image->path);
	int dir = remote_find_path(remote, dirname(copy));
	struct stat st;
	bool is_dropped = dir >= 0 && hp_cache_backend(dir) != HP_SMALL &&
			  !strstr(image->path, "/" HP_CACHE_FOR_ALL "/") &&
			  !fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) &&
			  st.st_ino == image->inode && hp_store_evict(hp_store_of(dir), name);

	hp_sys_close(dir);
	free(copy);
	return is_dropped ? st.st_size : 0;
}

static bool has_moved_code(const struct mappings *mappings)
{
	for (size_t i = 0; i < mappings->count; i++)
		if (mappings->items[i].prot & PROT_EXEC &&
		    mapping_may_be_moved(&mappings->items[i]) &&
		    hp_span_len(mappings->items[i].span) >= HP_HUGE_SIZE)
			return true;
	return false;
}

enum refusal detach_process(struct remote *remote, const struct hp_settings *unused,
			    struct changes *changes)
{
	enum refusal refusal = REFUSAL_NONE;
	struct mappings before, after;
	struct objects objects;

	(void)unused;
	mappings_read(remote->pid, &before);
	objects_find(remote, &objects);
	for (size_t i = 0; i < objects.count && !refusal; i++)
		if (!objects.items[i].reason)
			refusal = detach_object(remote, &objects.items[i], changes);
	for (size_t i = 0; remote->nr_pauses && i < before.count; i++)
		if (mapping_is_image(&before.items[i]))
			changes->freed_bytes += drop_image(remote, &before.items[i]);
	mappings_read(remote->pid, &after);
	if (has_moved_code(&after))
		note_what_stays(remote->pid, &objects, refusal, changes);
	mappings_free(&after);
	mappings_free(&before);
	objects_free(&objects);
	return refusal;
}
