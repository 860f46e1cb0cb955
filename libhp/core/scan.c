#include "libhp/core/scan.h"

#include <limits.h>
#include <sys/auxv.h>

#include "libhp/core/guard.h"
#include "libhp/core/linkmap.h"
#include "libhp/core/log.h"
#include "libhp/core/proc.h"
#include "libhp/core/text.h"

#define MAX_NAMESPACES 16 /* glibc's limit */

struct pass {
	const struct hp_scan *scan;
	void (*run)(struct pass *pass, const struct dl_phdr_info *program);
	uintptr_t addr;
	const struct link_map *first, *end; /* the objects to remap */
	const struct link_map *first_fresh; /* from here on, no constructor has run */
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

static void remap_object(struct pass *pass, struct hp_object *object, struct hp_request request,
			 enum hp_kind kind)
{
	const struct hp_scan *scan = pass->scan;
	struct hp_segment segment;
	struct hp_result result;

	request.settings = scan->settings;
	request.object = object;
	request.segment = &segment;
	request.fd = -1;
	for (size_t i = 0; i < object->nr_phdr; i++) {
		if (!hp_plan_segment(object, i, scan->settings->edges, &segment))
			continue;
		/* Most segments are small, and unless someone listens they cost no system call. */
		if (!scan->report && !scan->settings->log &&
		    (segment.reason || !(scan->settings->kinds & 1U << segment.kind)))
			continue;
		pass->kinds_left |= 1U << segment.kind;
		if (segment.kind != kind)
			continue;
		if (!object->path)
			object->path = object->is_main ? path_of_program(object) :
							 hp_proc_real_path(object->name);
		result = hp_remap_segment(&request);
		hp_log_result(&request, &result);
		if (scan->report)
			scan->report(&request, &result, scan->context);
	}
}

static bool has_text_relocations(const struct link_map *map)
{
	const Elf64_Dyn *flags = hp_linkmap_entry(map, DT_FLAGS);

	return hp_linkmap_entry(map, DT_TEXTREL) || (flags && flags->d_un.d_val & DF_TEXTREL);
}

static void remap_kind(struct pass *pass, enum hp_kind kind)
{
	struct hp_object object;
	bool is_fresh = false;

	for (const struct link_map *map = pass->first; map != pass->end; map = map->l_next) {
		is_fresh |= map == pass->first_fresh;
		/* An object without _init may have been started without our hearing of it. */
		if (hp_linkmap_describe(map, &object))
			remap_object(pass, &object,
				     (struct hp_request){
					     .is_fresh = is_fresh && hp_linkmap_entry(map, DT_INIT),
					     .has_text_relocations = has_text_relocations(map) },
				     kind);
	}
}

/* Kind by kind, so that a short pool goes to code first. */
static void remap_objects(struct pass *pass)
{
	for (enum hp_kind kind = HP_CODE; kind < HP_NR_KINDS; kind++)
		if (kind == HP_CODE || pass->kinds_left & 1U << kind)
			remap_kind(pass, kind);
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

static int run_locked(struct dl_phdr_info *program, size_t size, void *context)
{
	struct pass *pass = context;

	(void)size;
	hp_guard_lock();
	pass->run(pass, program);
	hp_guard_unlock();
	return 1;
}

/* Inside dl_iterate_phdr() no object joins the list or is unmapped. */
static void run_pass(struct pass pass)
{
	struct hp_guard guard = hp_guard_enter();

	dl_iterate_phdr(run_locked, &pass);
	hp_guard_leave(guard);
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
	/* With other namespaces about, dlpi_subs is no true count, hence the second look. */
	bool is_exact = !last || (program->dlpi_subs == nr_removed &&
				  (!last->l_prev || last->l_prev->l_next == last));
	const struct link_map *starting;

	if (is_exact) {
		pass->first = last ? last->l_next : hp_linkmap_head();
		last = pass->first ? last_of(pass->first) : last;
	} else {
		last = last_of(hp_linkmap_head());
		pass->first = first_of_last(last, program->dlpi_adds - nr_added);
	}
	nr_added = program->dlpi_adds;
	nr_removed = program->dlpi_subs;

	/*
	 * If the starting object is new, this thread is the one that loads, and has relocated the
	 * whole batch. If not, the new objects may be another thread's, and half done.
	 */
	starting = find_holder(pass->first, pass->addr);
	pass->first_fresh = starting && is_exact ? pass->first : starting;
	remap_objects(pass);
}

void hp_scan_new(const struct hp_scan *scan, uintptr_t starting)
{
	run_pass((struct pass){ .scan = scan, .run = run_new, .addr = starting });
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
		remap_object(pass, &object, (struct hp_request){ 0 }, kind);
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
