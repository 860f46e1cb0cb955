#include "libhp/loader/seen.h"

#include <stdatomic.h>
#include <string.h>

#include "libhp/base/string.h"

#define MAX_OBJECTS 4096 /* later ones stay on small pages */
#define MAX_OPENED 64	 /* an older one may be visited again, which finds nothing to do */
#define INIT_SIZE 64	 /* _init makes its call within its first few instructions */

struct entry {
	_Atomic uint64_t key;
	_Atomic uintptr_t init; /* 0 without an _init, and once that has announced the object */
	_Atomic uint32_t name;	/* a hash of its file name */
};

/* In the order of the loader's list. */
static struct entry entries[MAX_OBJECTS] HP_BULK_FIRST;
static atomic_size_t nr_entries;
static struct {
	_Atomic uint64_t key;
	_Atomic uint32_t name;
} opened[MAX_OPENED] HP_BULK;
static atomic_size_t nr_opened;

uint64_t hp_seen_key(const struct link_map *map)
{
	return ((uintptr_t)map * 0x9e3779b97f4a7c15 ^ map->l_addr << 16 ^ (uintptr_t)map->l_ld) | 1;
}

static uintptr_t init_of(const struct link_map *map)
{
	const Elf64_Dyn *init = hp_linkmap_entry(map, DT_INIT);

	return init ? map->l_addr + init->d_un.d_ptr : 0;
}

static uint32_t hash_of(const char *path)
{
	const char *name = hp_string_base_name(path);

	return hp_string_hash(name, strlen(name));
}

static bool holds(uintptr_t init, uintptr_t caller)
{
	return init && caller - init < INIT_SIZE;
}

static void set(size_t index, uint64_t key, uintptr_t init, uint32_t name)
{
	atomic_store_explicit(&entries[index].key, key, memory_order_relaxed);
	atomic_store_explicit(&entries[index].init, init, memory_order_relaxed);
	atomic_store_explicit(&entries[index].name, name, memory_order_relaxed);
}

static size_t find(uint64_t key, size_t from, size_t end)
{
	while (from < end && entries[from].key != key)
		from++;
	return from;
}

/* The object of the last entry, looked for backwards from @map. NULL if it has been unloaded. */
static const struct link_map *find_last_seen(const struct link_map *map)
{
	uint64_t key = nr_entries ? entries[nr_entries - 1].key : 0;

	while (map && key && hp_seen_key(map) != key)
		map = map->l_prev;
	return key ? map : NULL;
}

/*
 * Objects join the list at its end and never change places, so after one new object all are new.
 * Going through the whole list also drops the entries of unloaded objects. When the last object
 * that was seen is still there, that can wait.
 */
struct hp_objects hp_seen_update(const struct link_map *one_new, const struct link_map *last)
{
	const struct link_map *from = nr_entries < MAX_OBJECTS ? find_last_seen(one_new) : NULL;
	size_t end = nr_entries, next = from ? end - 1 : 0, count = next;
	struct hp_objects new = { 0 };

	for (const struct link_map *map = from ? from : hp_linkmap_head();
	     map && count < MAX_OBJECTS; map = map == last ? NULL : map->l_next, count++) {
		uint64_t key = hp_seen_key(map);

		next = find(key, next, end);
		if (next == end) {
			set(count, key, init_of(map), hash_of(map->l_name));
			new = (struct hp_objects){ new.first ? new.first : map, map };
		} else if (next++ != count) {
			set(count, key, entries[next - 1].init, entries[next - 1].name);
		}
	}
	nr_entries = count;
	return new;
}

bool hp_seen_announce(uintptr_t caller)
{
	for (size_t i = nr_entries; i--;) {
		if (holds(entries[i].init, caller)) {
			entries[i].init = 0;
			return true;
		}
	}
	return false;
}

const struct link_map *hp_seen_find_caller(uintptr_t caller)
{
	const struct link_map *map = hp_linkmap_head();

	while (map && !holds(init_of(map), caller))
		map = map->l_next;
	return map;
}

bool hp_seen_is_opened(const struct link_map *map)
{
	uint64_t key = hp_seen_key(map);

	for (size_t i = 0; i < MAX_OPENED && i < nr_opened; i++)
		if (opened[i].key == key)
			return true;
	return false;
}

bool hp_seen_add_opened(const struct link_map *map)
{
	uint64_t key = hp_seen_key(map);
	size_t end = nr_entries, index;

	if (end == MAX_OBJECTS || find(key, 0, end) < end || hp_seen_is_opened(map))
		return false;
	index = nr_opened++ % MAX_OPENED;
	opened[index].key = key;
	opened[index].name = hash_of(map->l_name);
	return true;
}

bool hp_seen_has_name(const char *name)
{
	uint32_t hash = hash_of(name);

	for (size_t i = 0, end = nr_entries; i < end; i++)
		if (entries[i].name == hash && entries[i].key)
			return true;
	for (size_t i = 0; i < MAX_OPENED && i < nr_opened; i++)
		if (opened[i].name == hash && opened[i].key)
			return true;
	return false;
}

static void clear_if(_Atomic uint64_t *place, uint64_t key)
{
	if (*place == key)
		atomic_compare_exchange_strong(place, &key, 0);
}

void hp_seen_forget(uint64_t key)
{
	for (size_t i = nr_entries; i--;)
		clear_if(&entries[i].key, key);
	for (size_t i = 0; i < MAX_OPENED && i < nr_opened; i++)
		clear_if(&opened[i].key, key);
}
