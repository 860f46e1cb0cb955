#include "libhp/core/scan.h"

#include <limits.h>
#include <sys/auxv.h>

#include "libhp/core/guard.h"
#include "libhp/core/linkmap.h"
#include "libhp/core/log.h"
#include "libhp/core/proc.h"
#include "libhp/core/text.h"

#define MAX_NAMESPACES 16 /* glibc's limit */

/* Whether the loader holds its lock while constructors run. */
#ifdef __GLIBC__
#define LOADS_ARE_SERIAL true
#else
#define LOADS_ARE_SERIAL false
#endif

struct pass {
	const struct hp_scan *scan;
	void (*run)(struct pass *pass, const struct dl_phdr_info *program);
	const struct link_map *first, *end; /* the objects to remap */
	uintptr_t addr;			    /* in the one object to remap, or 0 */
	uintptr_t starting;		    /* in the object that is about to start, or 0 */
	bool are_all_new;		    /* else the first few may have been there before */
	unsigned int kinds_left;	    /* those that some object has something to do for */
};

/* The path of the mapping: /proc/self/exe is the loader when the program was started through it. */
static const char *path_of_program(const struct hp_object *object)
{
	struct hp_mapping mapping;
	const char *path = NULL;

	for (size_t i = object->nr_phdr; i-- && !path;)
		if (object->phdr[i].p_type == PT_LOAD && object->phdr[i].p_filesz &&
		    !hp_mapping_find(object->bias + object->phdr[i].p_vaddr, &mapping))
			path = hp_text_keep(mapping.path);
	return path && *path == '/' ? path : "/proc/self/exe";
}

static const struct link_map *find_holder(const struct link_map *map, uintptr_t addr)
{
	struct hp_object object;

	for (; map && addr; map = map->l_next) {
		if (!hp_linkmap_describe(map, &object))
			continue;
		for (size_t i = 0; i < object.nr_phdr; i++)
			if (object.phdr[i].p_type == PT_LOAD &&
			    addr - (object.bias + object.phdr[i].p_vaddr) < object.phdr[i].p_memsz)
				return map;
	}
	return NULL;
}

/*
 * If the starting object is among the new ones, this thread is the one that loads, holds glibc's
 * lock, and has relocated the whole batch. If not, they may be another thread's, and half done.
 */
static bool is_fresh(const struct pass *pass, const struct link_map *map)
{
	const struct link_map *fresh = find_holder(pass->first, pass->starting);

	/* An object without _init may have been started without our hearing of it. */
	if (!fresh || !LOADS_ARE_SERIAL || !hp_linkmap_entry(map, DT_INIT))
		return false;
	while (fresh && fresh != map)
		fresh = fresh->l_next;
	return fresh || pass->are_all_new;
}

static bool has_text_relocations(const struct link_map *map)
{
	const Elf64_Dyn *flags = hp_linkmap_entry(map, DT_FLAGS);

	return hp_linkmap_entry(map, DT_TEXTREL) || (flags && flags->d_un.d_val & DF_TEXTREL);
}

/* @map is NULL in a static program. */
static void remap_segment(const struct pass *pass, const struct link_map *map,
			  struct hp_object object, const struct hp_segment *segment)
{
	const struct hp_scan *scan = pass->scan;
	struct hp_request request = { scan->settings, &object, segment, .fd = -1 };
	struct hp_guard guard;
	struct hp_result result;

	if (map && !segment->reason) {
		request.has_text_relocations = has_text_relocations(map);
		request.is_fresh = (segment->kind == HP_DATA || request.has_text_relocations) &&
				   is_fresh(pass, map);
	}
	guard = hp_guard_lock();
	object.path = object.is_main ? path_of_program(&object) : hp_proc_real_path(object.name);
	result = hp_remap_segment(&request);
	hp_log_result(&request, &result);
	if (scan->report)
		scan->report(&request, &result, scan->context);
	hp_guard_unlock(guard);
}

static void remap_object(struct pass *pass, const struct link_map *map,
			 const struct hp_object *object, enum hp_kind kind)
{
	const struct hp_settings *settings = pass->scan->settings;
	struct hp_segment segment;

	for (size_t i = 0; i < object->nr_phdr; i++) {
		if (!hp_plan_segment(object, i, settings->edges, &segment))
			continue;
		/* Most segments are small, and unless someone listens they cost no system call. */
		if (!pass->scan->report && !settings->log &&
		    (segment.reason || !(settings->kinds & 1U << segment.kind)))
			continue;
		pass->kinds_left |= 1U << segment.kind;
		if (segment.kind == kind)
			remap_segment(pass, map, *object, &segment);
	}
}

static void remap_kind(struct pass *pass, enum hp_kind kind)
{
	struct hp_object object;

	for (const struct link_map *map = pass->first; map != pass->end; map = map->l_next)
		if (hp_linkmap_describe(map, &object))
			remap_object(pass, map, &object, kind);
}

/* Kind by kind, so that a short pool goes to code first. */
static void remap_objects(struct pass *pass)
{
	for (enum hp_kind kind = HP_CODE; kind < HP_NR_KINDS; kind++)
		if (kind == HP_CODE || pass->kinds_left & 1U << kind)
			remap_kind(pass, kind);
}

static int run_inside(struct dl_phdr_info *program, size_t size, void *context)
{
	struct pass *pass = context;

	(void)size;
	pass->run(pass, program);
	return 1;
}

/*
 * Inside dl_iterate_phdr() no object joins the list or is unmapped, and no other pass runs. musl
 * takes no such lock, but never unloads: there, two passes at worst visit an object twice.
 */
static void run_pass(struct pass pass)
{
	hp_guard_enter();
	dl_iterate_phdr(run_inside, &pass);
	hp_guard_leave();
}

static const struct link_map *last_of(const struct link_map *map)
{
	while (map->l_next)
		map = map->l_next;
	return map;
}

/* Objects join at the end, so the new ones are among the last @count. */
static const struct link_map *first_of_last(const struct link_map *map, unsigned long long count)
{
	if (!count)
		return NULL;
	while (--count && map->l_prev)
		map = map->l_prev;
	return map;
}

static void run_new(struct pass *pass, const struct dl_phdr_info *program)
{
	static const struct link_map *last;
	static unsigned long long nr_added, nr_removed;

	/* At start-up, any other thread means that some constructor has run already. */
	if (!last)
		pass->starting = 0;
	/* With other namespaces about, dlpi_subs is no true count, hence the second look. */
	pass->are_all_new = !last || (program->dlpi_subs == nr_removed &&
				      (!last->l_prev || last->l_prev->l_next == last));
	if (pass->are_all_new) {
		pass->first = last ? last->l_next : hp_linkmap_head();
		last = pass->first ? last_of(pass->first) : last;
	} else {
		last = last_of(hp_linkmap_head());
		pass->first = first_of_last(last, program->dlpi_adds - nr_added);
	}
	nr_added = program->dlpi_adds;
	nr_removed = program->dlpi_subs;
	remap_objects(pass);
}

void hp_scan_new(const struct hp_scan *scan, uintptr_t starting)
{
	run_pass((struct pass){ .scan = scan, .run = run_new, .starting = starting });
}

static void run_namespace(struct pass *pass, const struct dl_phdr_info *program)
{
	static const struct link_map *done[MAX_NAMESPACES];
	static unsigned long long nr_added;
	static size_t nr_done;

	pass->first = first_of_last(pass->first, ULLONG_MAX);
	if (nr_added != program->dlpi_adds)
		nr_done = 0;
	nr_added = program->dlpi_adds;
	for (size_t i = 0; i < nr_done; i++)
		if (done[i] == pass->first)
			return;
	if (pass->first == hp_linkmap_head() || nr_done == MAX_NAMESPACES)
		return;
	done[nr_done++] = pass->first;
	remap_objects(pass);
}

void hp_scan_namespace(const struct hp_scan *scan, void *handle)
{
	run_pass((struct pass){ .scan = scan, .run = run_namespace, .first = handle });
}

/* A static program has headers, but no list. */
static void remap_static(struct pass *pass, const struct dl_phdr_info *program)
{
	struct hp_object object = { .phdr = program->dlpi_phdr,
				    .nr_phdr = program->dlpi_phnum,
				    .bias = program->dlpi_addr,
				    .page_size = getauxval(AT_PAGESZ),
				    .is_main = true };

	for (enum hp_kind kind = HP_CODE; kind < HP_NR_KINDS; kind++)
		remap_object(pass, NULL, &object, kind);
}

static void run_loaded(struct pass *pass, const struct dl_phdr_info *program)
{
	pass->first = hp_linkmap_head();
	if (!pass->first || !pass->first->l_ld) {
		remap_static(pass, program);
		return;
	}
	if (pass->addr) {
		pass->first = find_holder(pass->first, pass->addr);
		pass->end = pass->first ? pass->first->l_next : NULL;
	}
	remap_objects(pass);
}

void hp_scan_loaded(const struct hp_scan *scan, uintptr_t addr)
{
	run_pass((struct pass){ .scan = scan, .run = run_loaded, .addr = addr });
}
