#include "hugepagectl/plan/plan.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "hugepagectl/host/pool.h"
#include "hugepagectl/proc/logfile.h"
#include "hugepagectl/spawn/locate.h"
#include "hugepagectl/spawn/program.h"
#include "hugepagectl/spawn/supervise.h"
#include "hugepagectl/util/cli.h"
#include "libhp/elf/alignment.h"
#include "libhp/elf/scratch.h"

#define PLACE_ALIGNED ((struct place){ HP_OFFSET_KNOWN, .nr_offsets = 1 })
#define PLACE_VARIES ((struct place){ .forecast = HP_OFFSET_VARIES })
#define FILE_KEY(elf) "%ju %ju", (uintmax_t)(elf)->stat.st_dev, (uintmax_t)(elf)->stat.st_ino

struct planner {
	struct hp_settings settings;
	long nr_nodes; /* that get an image each */
	bool is_under_run;
	struct plan *plan;
};

static struct planner start(const struct launch *launch, struct plan *plan)
{
	struct planner planner = { .nr_nodes = 1, .is_under_run = !launch->is_bare, .plan = plan };
	struct launch with_pool = *launch;
	long nodes[HP_MAX_NODES];
	size_t nr_nodes;

	*plan = (struct plan){ .is_exact = true };
	with_pool.assumes_pool = true;
	launch_settings(&with_pool, &planner.settings);
	if (planner.settings.image_per_node && (nr_nodes = hp_pool_nodes(HP_LIVE, nodes)))
		planner.nr_nodes = (long)nr_nodes;
	return planner;
}

bool plan_suits_thp(const struct plan *plan)
{
	for (const struct planned_file *file = plan->files; file < plan->files + plan->nr_files;
	     file++)
		for (size_t i = 0; i < file->nr_segments; i++)
			if (file->segments[i].is_shared &&
			    !(file->suits_thp && hp_thp_works_like(file->path)))
				return false;
	return plan->nr_shared_pages > 0;
}

static size_t count_copies(const struct planner *planner, const struct hp_segment_plan *one,
			   long nr_processes)
{
	return one->nr_pages *
	       MAX(1, one->is_shared ? MIN(nr_processes, planner->nr_nodes) : nr_processes);
}

static void add_segment(struct plan *plan, struct planned_file *file,
			const struct hp_segment_plan *one)
{
	long nr_pages = (long)one->nr_pages;

	*cli_append(file->segments, file->nr_segments) = *one;
	file->is_stale |= one->is_stale;
	file->suits_thp &= !one->nr_pages || hp_segment_suits_thp(&one->segment);
	plan->is_exact &= one->is_exact;
	if (one->backend == HP_POOL) {
		file->nr_pages += nr_pages;
		plan->nr_pages += nr_pages;
		plan->nr_shared_pages += one->is_shared ? nr_pages : 0;
	}
}

/* Each offset has an image of its own, while a private copy has just one of them. */
static void join(struct hp_segment_plan *all, const struct hp_segment_plan *one)
{
	if (!all->nr_pages) {
		*all = *one;
	} else if (all->is_shared) {
		all->nr_pages += one->nr_pages;
	} else if (all->nr_pages != one->nr_pages) {
		all->nr_pages = MAX(all->nr_pages, one->nr_pages);
		all->is_exact = false;
	}
}

static bool plan_segment(const struct planner *planner, const struct hp_elf *elf,
			 struct hp_object object, size_t index, const struct place *place,
			 struct hp_segment_plan *all)
{
	struct hp_segment_plan one;
	size_t i = 0;

	*all = (struct hp_segment_plan){ 0 };
	do {
		object.bias = place->offsets[i];
		if (!hp_plan_segment(&planner->settings, elf, &object, index, place->forecast,
				     &one))
			return false;
		join(all, &one);
	} while (++i < place->nr_offsets);
	return planner->settings.kinds & 1U << one.segment.kind;
}

static long count_shm_pages(struct planner planner, const struct hp_elf *elf,
			    struct hp_object object, size_t index, const struct place *place,
			    long nr_processes)
{
	struct hp_segment_plan one;

	if (!hp_settings_use(&planner.settings, HP_SHM))
		return 0;
	hp_settings_set(&planner.settings, HP_VAR_BACKEND, hp_backend_name(HP_SHM));
	planner.settings.job.leader = planner.is_under_run;
	if (!plan_segment(&planner, elf, object, index, place, &one) || one.backend != HP_SHM)
		return 0;
	return (long)count_copies(&planner, &one, nr_processes);
}

static bool open_file(const char *name, struct hp_elf *elf)
{
	int err = hp_elf_open(name, elf);

	if (err)
		cli_warn("%s: %s", name, hp_elf_strerror(elf, err));
	return !err;
}

/* @place applies unless the file is aligned anyway. */
static void add_file(const struct planner *planner, const struct hp_elf *elf, const char *name,
		     struct place place, long nr_processes)
{
	struct hp_object object = hp_elf_object(elf);
	struct planned_file *file;
	struct hp_segment_plan one;
	char *path;

	if (map_index(&planner->plan->indexes, FILE_KEY(elf)) < planner->plan->nr_files)
		return;
	if (hp_loads_aligned(name, elf))
		place = PLACE_ALIGNED;
	else if (elf->is_program || planner->settings.leaves_offsets)
		place = PLACE_VARIES;
	path = realpath(name, NULL);
	file = cli_append(planner->plan->files, planner->plan->nr_files);
	*file = (struct planned_file){ .path = path ? path : cli_must(strdup(name)),
				       .place = place };
	file->suits_thp = place.nr_offsets == 1 && !place.offsets[0];
	object.name = name;
	object.path = file->path;
	for (size_t i = 0; i < object.nr_phdr; i++) {
		if (!plan_segment(planner, elf, object, i, &place, &one))
			continue;
		one.nr_pages = count_copies(planner, &one, nr_processes);
		add_segment(planner->plan, file, &one);
		planner->plan->nr_shm_pages +=
			count_shm_pages(*planner, elf, object, i, &place, nr_processes);
	}
}

/* For library @index of @program, which is open as @elf. Call it for each of them, in order. */
static struct place place_of_library(const struct hp_program *program, size_t index,
				     const struct hp_elf *elf, struct hp_after_anchor *after_anchor)
{
	struct hp_object object = hp_elf_object(elf);
	uintptr_t bias = program->libraries[index].address - hp_object_span(&object).start;

	/* It comes in with a dlopen(), and its place depends on what is loaded by then. */
	if (!program->is_main)
		return (struct place){ .forecast = HP_OFFSET_UNKNOWN };
	if (index < program->nr_libraries - program->nr_anchored ||
	    hp_after_anchor_add(after_anchor, &object) != HP_OFFSET_FIXED)
		return PLACE_VARIES;
	return (struct place){ HP_OFFSET_KNOWN, { bias % HP_HUGE_SIZE }, 1 };
}

static bool add_program(const struct planner *planner, struct hp_program *program,
			const char *preload, long nr_processes)
{
	struct hp_after_anchor after_anchor = { 0 };
	struct hp_elf elf;

	if (program->obstacle) {
		cli_warn("%s: %s; %s", program->path, hp_reason_text(program->obstacle),
			 hp_reason_remedy(program->obstacle));
		return true;
	}
	if (hp_program_list(program, preload))
		cli_warn("%s: this system's loader cannot list its libraries, so they are left out",
			 program->path);
	if (program->missing)
		cli_warn("%s: %s was not found, so it is left out; set LD_LIBRARY_PATH",
			 program->path, program->missing);
	if (!open_file(program->path, &elf))
		return false;
	/* We assume that a library is opened by its path, so that the plugs align it. */
	add_file(planner, &elf, program->path, PLACE_ALIGNED, nr_processes);
	hp_elf_close(&elf);
	for (size_t i = 0; i < program->nr_libraries; i++) {
		if (!open_file(program->libraries[i].name, &elf))
			return false;
		add_file(planner, &elf, program->libraries[i].name,
			 place_of_library(program, i, &elf, &after_anchor), nr_processes);
		hp_elf_close(&elf);
	}
	return true;
}

int plan_of_files(const struct launch *launch, long nr_processes, char *const *files,
		  struct plan *plan)
{
	struct planner planner = start(launch, plan);
	const char *preload = locate_preload_for_loader();
	struct hp_program program;
	bool is_fine = true;

	plan->is_of_files = true;
	for (; *files && is_fine; files++) {
		int err = hp_program_find(*files, &program);

		if (err)
			cli_warn("%s: %s", *files,
				 err == -ENOEXEC ? "not a program, a library or a script" :
						   strerror(-err));
		is_fine = !err && add_program(&planner, &program, preload, nr_processes);
	}
	return is_fine ? 0 : EXIT_ERROR;
}

/* The files in the log of a command. */
struct loads {
	struct loaded_file {
		const char *path;
		size_t counted_index; /* each load logs every segment once, so one is counted */
		long nr_loads;
		struct place starts; /* where that segment began */
		bool is_filtered;    /* by --only or --skip, as the runtime logged it */
	} * files;
	size_t nr_files;
	struct map indexes; /* by path */
};

static void count_load(const struct hp_logged_outcome *logged, void *context)
{
	struct loads *loads = context;
	size_t index = map_index(&loads->indexes, "%s", logged->path), i = 0;
	uintptr_t offset = logged->address % HP_HUGE_SIZE;
	struct loaded_file *file;

	if (index >= loads->nr_files)
		*cli_append(loads->files, loads->nr_files) =
			(struct loaded_file){ cli_format("%s", logged->path),
					      .counted_index = logged->index };
	file = &loads->files[index];
	file->is_filtered |= (logged->outcome.reasons & HP_REASON_BIT(HP_FILTERED)) != 0;
	if (logged->index != file->counted_index)
		return;
	file->nr_loads++;
	while (i < file->starts.nr_offsets && file->starts.offsets[i] != offset)
		i++;
	if (i == HP_MAX_OFFSETS)
		file->starts.forecast = HP_OFFSET_VARIES;
	else if (i == file->starts.nr_offsets)
		file->starts.offsets[file->starts.nr_offsets++] = offset;
}

/*
 * One run cannot show whether an offset repeats. In dlopen() the plugs see to that. For the
 * start-up libraries of the program @path, the loader's list tells; those that vary get a 1 in
 * @varying.
 */
static void find_varying(const char *path, const char *preload, struct map *varying)
{
	struct hp_after_anchor after_anchor = { 0 };
	struct hp_program program;
	struct hp_elf elf;

	if (!hp_program_find(path, &program) && program.is_main)
		hp_program_list(&program, preload);
	for (size_t i = 0; i < program.nr_libraries; i++) {
		if (!hp_elf_open(program.libraries[i].name, &elf) &&
		    !place_of_library(&program, i, &elf, &after_anchor).nr_offsets)
			*map_at(varying, FILE_KEY(&elf)) = 1;
		hp_elf_close(&elf);
	}
}

static struct place place_of_load(const struct loaded_file *file, const struct hp_elf *elf,
				  struct map *varying)
{
	struct place place = file->starts;

	if (place.forecast == HP_OFFSET_VARIES || file->counted_index >= elf->nr_phdr ||
	    *map_at(varying, FILE_KEY(elf)))
		return PLACE_VARIES;
	for (size_t i = 0; i < place.nr_offsets; i++)
		place.offsets[i] =
			(place.offsets[i] - elf->phdr[file->counted_index].p_vaddr) % HP_HUGE_SIZE;
	return place;
}

void plan_of_log(const struct launch *launch, long nr_processes, const char *log, struct plan *plan)
{
	struct planner planner = start(launch, plan);
	const char *preload = locate_preload_for_loader();
	struct loads loads = { 0 };
	struct map varying = { 0 };
	struct hp_elf elf;

	hp_logfile_read(log, count_load, &loads);
	planner.settings.only = planner.settings.skip = NULL;
	/* A program is logged before its libraries. */
	for (struct loaded_file *file = loads.files; file < loads.files + loads.nr_files; file++) {
		find_varying(file->path, preload, &varying);
		if (file->is_filtered || !open_file(file->path, &elf))
			continue;
		add_file(&planner, &elf, file->path, place_of_load(file, &elf, &varying),
			 nr_processes > 1 ? nr_processes : file->nr_loads);
		hp_elf_close(&elf);
	}
	free(loads.files);
	map_free(&loads.indexes);
	map_free(&varying);
}

int plan_of_command(const struct launch *launch, long nr_processes, char *const *argv,
		    struct plan *plan)
{
	struct supervision supervision = { .stdout_to_stderr = true };
	struct launch without_backends = *launch;

	without_backends.values[HP_VAR_BACKEND] = hp_backend_name(HP_SMALL);
	if (supervise(&supervision, &without_backends, argv))
		return EXIT_ERROR;
	if (!supervision.wait_status)
		plan_of_log(launch, nr_processes, supervision.log, plan);
	supervise_finish(&supervision);
	if (!supervision.wait_status)
		return supervision.has_whole_log ? 0 : EXIT_ERROR;
	return cli_error("%s failed, so we do not know what it loads%s", argv[0],
			 getenv("SUDO_UID") && !strchr(argv[0], '/') ?
				 "; sudo has its own PATH, so give the program's full path" :
				 "");
}
