#include "preload/offsets.h"

#include <stdatomic.h>

#include "libhp/base/lock.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"
#include "libhp/conf/conf.h"
#include "libhp/loader/linkmap.h"
#include "libhp/loader/plugs.h"
#include "libhp/loader/preview.h"
#include "libhp/loader/sandbox.h"
#include "preload/next.h"

/*
 * A preview (libhp/loader/preview.h) makes the load of a small library a quarter slower, and plugs
 * can double its time. So we stop after this many loads in a row without a large library. Plugs
 * then stop for all directories. Previews start again when the program loads from another
 * directory.
 */
#define MAX_USELESS_PREVIEWS 32
#define MAX_USELESS_PLUGS 64

static atomic_uint nr_useless_previews, nr_useless_plugs;
static _Atomic uint32_t last_directory;
static atomic_bool has_plugged;
static atomic_uintptr_t loading_thread; /* the one for whose dlopen() the gaps were plugged */

const struct link_map *hp_preload_anchor(const struct hp_settings *settings)
{
	const struct link_map *own = hp_preload_own_object();

	/* The host-wide library does not ask to be aligned. If it is, that is only by chance. */
	if (!own || settings->leaves_offsets || own->l_addr % HP_ANCHOR_ALIGN)
		return NULL;
	return own == hp_linkmap_find_preload(HP_HOST_LIBRARY) ? NULL : own;
}

/*
 * Only thp and shared images depend on the offset. `plan` runs a command without backends, and must
 * see the same offsets as a real run.
 */
static bool needs_offsets(const struct hp_settings *settings)
{
	return !settings->nr_backends || hp_settings_use(settings, HP_POOL) ||
	       hp_settings_use(settings, HP_THP) ||
	       (hp_settings_use(settings, HP_SHM) && (settings->cache || settings->job.holder));
}

static bool wants_plugs(const struct hp_settings *settings)
{
	return (settings->libraries || settings->marked) && !settings->leaves_offsets &&
	       needs_offsets(settings);
}

/* Counts this load. False when too many small libraries have come in a row. */
static bool count_preview(const char *path)
{
	uint32_t directory = hp_string_hash(path, hp_string_base_name(path) - path);

	if (atomic_exchange(&last_directory, directory) != directory)
		nr_useless_previews = 0;
	return nr_useless_plugs < MAX_USELESS_PLUGS && nr_useless_previews++ < MAX_USELESS_PREVIEWS;
}

bool hp_preload_may_plug(const struct hp_settings *settings, const char *path)
{
	return wants_plugs(settings) && count_preview(path);
}

struct load {
	const char *path;
	bool honours_p_align;
};

static void plug(void *context)
{
	const struct load *load = context;
	size_t first_len = hp_preview_load(load->path, load->honours_p_align);

	nr_useless_plugs += first_len > 0;
	if (first_len && hp_plugs_insert(first_len)) {
		has_plugged = true;
		loading_thread = hp_this_thread();
	}
}

/*
 * glibc honours p_align from 2.35 on, which also added _dl_find_object(). An older glibc with a
 * backport shows itself by having aligned the anchor.
 */
void hp_preload_plug(const struct hp_settings *settings, const char *path)
{
	struct load load = { path, HP_NEXT(_dl_find_object) || hp_preload_anchor(settings) };

	if (hp_sandbox_is_unchanged())
		hp_lock_run(plug, &load);
}

enum hp_offset hp_preload_take_offset(const struct hp_settings *settings)
{
	uintptr_t self = hp_this_thread();

	if (loading_thread && atomic_compare_exchange_strong(&loading_thread, &self, 0))
		return HP_OFFSET_FIXED;
	if (has_plugged || (settings && hp_preload_anchor(settings)))
		return HP_OFFSET_LIKELY;
	return HP_OFFSET_RANDOM;
}

void hp_preload_note_large(void)
{
	nr_useless_previews = nr_useless_plugs = 0;
}
