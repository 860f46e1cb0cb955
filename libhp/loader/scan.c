/*
 * An object is the program or one of its libraries. The loader keeps them in a list, in the order
 * in which it loaded them. A scan picks some objects from that list, and hands each of their
 * segments to hp_remap_segment().
 *
 * The four kinds of scan differ only in how they pick. The three for hooks read the loader's list
 * directly, and use seen.h to tell what is new. They must not call dl_iterate_phdr(): programs hold
 * its lock while they wait for locks of their own, so a hook that took it could deadlock them.
 */
#include "libhp/loader/scan.h"

#include <sys/auxv.h>

#include "libhp/base/anon.h"
#include "libhp/base/lock.h"
#include "libhp/base/maps.h"
#include "libhp/base/proc.h"
#include "libhp/loader/sandbox.h"
#include "libhp/loader/seen.h"
#include "libhp/remap/log.h"
#include "libhp/undo/fork.h"

/*
 * A scan goes over its objects up to three times: for code, for constants, and for data. So when
 * the pool is short, the code of all objects comes first.
 */
struct pass {
	const struct hp_scan *scan;
	struct hp_objects objects;
	const struct hp_object *object; /* whose turn it is */
	enum hp_occasion occasion;
	enum hp_offset offset;	       /* of the object whose turn it is */
	const struct link_map *anchor; /* may be NULL */
	enum hp_kind kind;	       /* whose turn it is */
	unsigned int kinds_found;      /* a bit for each kind that has come up so far */
	bool has_found_page;
	bool is_asked; /* by the program, through the API */
};

/* Skips the kinds for which the first round has found nothing to do. */
static bool next_kind(struct pass *pass)
{
	while (++pass->kind < HP_NR_KINDS)
		if (pass->kinds_found & 1U << pass->kind)
			return true;
	return false;
}

/* The path of the mapping: /proc/self/exe is the loader when the program was started through it. */
static const char *path_of_program(const struct hp_object *object)
{
	struct hp_mapping mapping;
	const char *path = NULL;

	for (size_t i = object->nr_phdr; i-- && !path;)
		if (object->phdr[i].p_type == PT_LOAD && object->phdr[i].p_filesz &&
		    !hp_mapping_find(object->bias + object->phdr[i].p_vaddr, &mapping))
			path = hp_string_keep(mapping.path);
	return path && *path == '/' ? path : HP_SELF "/exe";
}

static bool is_reported(const struct hp_scan *scan)
{
	return scan->collect || scan->settings->log;
}

static void remap_segment(struct pass *pass, const struct hp_segment *segment)
{
	struct hp_object object = *pass->object;
	const struct hp_scan *scan = pass->scan;
	struct hp_request request = { .settings = scan->settings,
				      .object = &object,
				      .segment = segment,
				      .occasion = pass->occasion,
				      .offset = pass->offset,
				      .has_text_relocations = hp_linkmap_relocates_code(&object),
				      .fd = -1 };
	struct hp_remap_outcome outcome;

	if (!pass->is_asked && hp_sandbox_has_seen_filter())
		return;
	object.path = object.is_main ? path_of_program(&object) : hp_proc_real_path(object.name);
	outcome = hp_remap_segment(&request);
	hp_log_outcome(&request, &outcome);
	if (scan->collect)
		scan->collect((struct hp_outcome[]){ hp_outcome_of(scan->settings, object.path,
								   segment, &outcome) },
			      scan->context);
}

static void remap_object(void *context)
{
	struct pass *pass = context;
	const struct hp_object *object = pass->object;
	const struct hp_settings *settings = pass->scan->settings;
	struct hp_segment segment;

	for (size_t i = 0; i < object->nr_phdr; i++) {
		if (!hp_segment_describe(object, i, settings->edges, &segment))
			continue;
		pass->has_found_page |= !segment.reason;
		/* Most segments are small. Unless they are reported, they cost no system call. */
		if (!is_reported(pass->scan) &&
		    (segment.reason || !(settings->kinds & 1U << segment.kind)))
			continue;
		pass->kinds_found |= 1U << segment.kind;
		if (segment.kind == pass->kind)
			remap_segment(pass, &segment);
	}
}

/* The list can show an object as new that hp_scan_opened() has dealt with in the meantime. */
static bool is_done(const struct link_map *map, enum hp_occasion occasion)
{
	return occasion == HP_AT_LOAD && hp_seen_is_opened(map);
}

static void remap_kind(struct pass *pass)
{
	struct hp_after_anchor after_anchor = { 0 };
	bool follows_anchor = false;
	Elf64_Phdr room[HP_MAX_HEADERS];
	struct hp_object object;

	pass->object = &object;
	hp_objects_foreach(map, pass->objects) {
		if (is_done(map, pass->occasion) || !hp_linkmap_describe(map, room, &object))
			continue;
		if (pass->anchor)
			pass->offset = follows_anchor ?
					       hp_after_anchor_add(&after_anchor, &object) :
					       HP_OFFSET_RANDOM;
		follows_anchor |= map == pass->anchor;
		remap_object(pass);
	}
	pass->object = NULL;
}

static void remap_kinds(void *pass)
{
	do
		remap_kind(pass);
	while (next_kind(pass));
}

/* This first look runs on the program's stack, and makes no system call. */
static bool has_work(const struct hp_scan *scan, struct hp_objects objects)
{
	hp_objects_foreach(map, objects)
		if (scan->activate ? hp_linkmap_may_have_page(map, 1U << HP_CODE, false) :
				     is_reported(scan) ||
					     hp_linkmap_may_have_page(map, scan->settings->kinds,
								      scan->settings->edges))
			return true;
	return false;
}

static bool remap_objects(struct pass pass, struct hp_objects objects)
{
	if (pass.scan->activate && has_work(pass.scan, objects))
		pass.scan = pass.scan->activate();
	pass.objects = objects;
	if (pass.scan && !pass.scan->activate && has_work(pass.scan, objects) &&
	    hp_sandbox_is_unchanged())
		hp_lock_run(remap_kinds, &pass);
	return pass.has_found_page;
}

void hp_scan_start(const struct hp_scan *scan, const struct link_map *last,
		   const struct link_map *anchor)
{
	remap_objects((struct pass){ .scan = scan, .occasion = HP_AT_START, .anchor = anchor },
		      hp_seen_update(NULL, last));
}

bool hp_scan_announced(const struct hp_scan *scan, enum hp_offset offset, uintptr_t caller,
		       const struct link_map *(*find_object)(uintptr_t addr))
{
	struct pass pass = { .scan = scan, .occasion = HP_AT_LOAD, .offset = offset };
	const struct link_map *again;
	bool has_page;

	/*
	 * One dlopen() can load many objects, and each announces itself. The first to do so has
	 * them all remapped, so the others are seen already.
	 */
	if (hp_seen_announce(caller))
		return false;
	has_page = remap_objects(pass, hp_seen_update(find_object(caller), NULL));
	if (hp_seen_announce(caller))
		return has_page;
	/*
	 * The caller was not among the new objects, so it has announced itself before. Then it was
	 * unloaded without a hook noticing, and has come back at the very same addresses.
	 */
	again = hp_seen_find_caller(caller);
	return remap_objects(pass, (struct hp_objects){ again, again }) || has_page;
}

bool hp_scan_opened(const struct hp_scan *scan, enum hp_offset offset, void *handle)
{
	struct pass pass = { .scan = scan, .occasion = HP_AT_ANY_TIME, .offset = offset };
	struct hp_objects objects = { handle, handle };

	if (!hp_seen_add_opened(handle))
		return false;
	/*
	 * Its dependencies follow it in the list. But the loader's lock is free again by now, so
	 * with other threads, what follows may be theirs, and may be unloaded at any moment.
	 */
	if (objects.last->l_next && hp_sandbox_is_unchanged() && hp_proc_is_single_threaded())
		while (objects.last->l_next && hp_seen_add_opened(objects.last->l_next))
			objects.last = objects.last->l_next;
	return remap_objects(pass, objects);
}

/* For hp_scan_loaded(). */
struct search {
	struct pass pass;
	uintptr_t addr;
	size_t nr_visited; /* the first object is the program */
};

static bool holds(const struct hp_object *object, uintptr_t addr)
{
	for (size_t i = 0; i < object->nr_phdr; i++)
		if (object->phdr[i].p_type == PT_LOAD &&
		    addr - (object->bias + object->phdr[i].p_vaddr) < object->phdr[i].p_memsz)
			return true;
	return false;
}

static int visit_loaded(struct dl_phdr_info *info, size_t size, void *context)
{
	struct search *search = context;
	struct hp_object object = { .phdr = info->dlpi_phdr,
				    .nr_phdr = info->dlpi_phnum,
				    .bias = info->dlpi_addr,
				    .page_size = getauxval(AT_PAGESZ),
				    .is_main = search->nr_visited++ == 0,
				    .name = info->dlpi_name };

	(void)size;
	/* The vDSO has no file. */
	if (holds(&object, getauxval(AT_SYSINFO_EHDR)) ||
	    (search->addr && !holds(&object, search->addr)))
		return 0;
	hp_fork_hold_off(true);
	search->pass.object = &object;
	hp_lock_run(remap_object, &search->pass);
	search->pass.object = NULL;
	hp_fork_hold_off(false);
	return 0;
}

void hp_scan_loaded(const struct hp_scan *scan, uintptr_t addr)
{
	struct search search = { { .scan = scan, .occasion = HP_AT_ANY_TIME, .is_asked = true },
				 addr,
				 0 };

	do {
		search.nr_visited = 0;
		dl_iterate_phdr(visit_loaded, &search);
	} while (next_kind(&search.pass));
}
