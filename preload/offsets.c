/* When to plug the gaps for a dlopen(), and what that means for the offsets of its libraries. */
#include <stdatomic.h>

#include "libhp/base/proc.h"
#include "libhp/base/string.h"
#include "libhp/conf/conf.h"
#include "libhp/loader/gaps.h"
#include "libhp/loader/preview.h"
#include "libhp/loader/sandbox.h"
#include "libhp/undo/plugs.h"
#include "preload/preload.h"

/*
 * A preview adds a quarter to the load of a small library, and plugs can double it. So after this
 * many in a row that brought nothing large, we stop: with plugs altogether, and with previews until
 * the program turns to another directory.
 */
#define MAX_VAIN_PREVIEWS 32
#define MAX_VAIN_PLUGS 64

static atomic_uint nr_vain_previews, nr_vain_plugs;
static _Atomic uint32_t last_directory;
static atomic_bool has_plugged;

const struct link_map *hp_preload_anchor(const struct hp_settings *settings)
{
	const struct link_map *own = hp_preload_own_object();

	/* The host-wide copy is no anchor, though it may lie on a 2 MiB line by chance. */
	if (!own || settings->leaves_offsets || own->l_addr % HP_ANCHOR_ALIGN)
		return NULL;
	return own == hp_linkmap_find_preload(HP_HOST_LIBRARY) ? NULL : own;
}

/* A private copy fits any address. Without backends, `plan` wants to see the offsets of a real run.
 */
static bool needs_offsets(const struct hp_settings *settings)
{
	if (!settings->nr_backends || hp_settings_use(settings, HP_POOL))
		return true;
	return hp_settings_use(settings, HP_SHM) ? settings->cache != NULL :
						   hp_settings_use(settings, HP_THP);
}

static bool wants_plugs(const struct hp_settings *settings)
{
	return (settings->libraries || settings->marked) && !settings->leaves_offsets &&
	       needs_offsets(settings);
}

static bool has_patience(const char *path)
{
	uint32_t directory = hp_string_hash(path, hp_string_base_name(path) - path);

	if (atomic_exchange(&last_directory, directory) != directory)
		nr_vain_previews = 0;
	return nr_vain_plugs < MAX_VAIN_PLUGS && nr_vain_previews++ < MAX_VAIN_PREVIEWS;
}

bool hp_preload_may_plug(const char *path)
{
	return wants_plugs(hp_preload_scan->settings) && has_patience(path);
}

void hp_preload_plug(const char *path)
{
	/* From glibc 2.35, like _dl_find_object(). An aligned anchor shows an earlier backport. */
	bool honours_p_align =
		HP_NEXT(_dl_find_object) || hp_preload_anchor(hp_preload_scan->settings);
	size_t first_len;

	/* Another thread could map an address that it knows to be free, with a call that no hook
	 * sees. */
	if (!hp_sandbox_is_unchanged() || !hp_proc_is_single_threaded())
		return;
	first_len = hp_preview_load(path, honours_p_align);
	if (!first_len)
		return;
	nr_vain_plugs++;
	has_plugged = true;
	hp_gaps_plug(first_len);
}

enum hp_offset hp_preload_unplug(void)
{
	const struct hp_scan *scan = hp_preload_scan;

	if (hp_plugs_remove())
		return HP_OFFSET_FIXED;
	if (has_plugged || (scan->settings && hp_preload_anchor(scan->settings)))
		return HP_OFFSET_LIKELY;
	return HP_OFFSET_RANDOM;
}

void hp_preload_note_large(void)
{
	nr_vain_previews = nr_vain_plugs = 0;
}
