#include "hugepagectl/predict/plan.h"

#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "hugepagectl/cli/cli.h"
#include "hugepagectl/launch/program.h"
#include "hugepagectl/launch/supervise.h"
#include "hugepagectl/process/logfile.h"
#include "libhp/elf/alignment.h"
#include "libhp/elf/plan.h"
#include "libhp/format/format.h"

struct demand {
	struct hp_settings settings;
	bool has_align_module; /* libhp-align.so will be there */
	long nr_nodes;
	json_t *files;
	json_t *seen; /* by inode */
	json_int_t nr_pages, nr_shared_pages;
	bool is_exact;
};

static long count_nodes(void)
{
	glob_t nodes;
	long count;

	if (glob("/sys/devices/system/node/node[0-9]*", GLOB_NOSORT, NULL, &nodes))
		return 1;
	count = (long)nodes.gl_pathc;
	globfree(&nodes);
	return count;
}

static struct demand start(const struct launch *launch)
{
	struct demand demand = { .files = cli_must(json_array()),
				 .seen = cli_must(json_object()),
				 .is_exact = true };

	launch_settings(launch, &demand.settings);
	demand.nr_nodes = demand.settings.image_per_node ? count_nodes() : 1;
	return demand;
}

static json_t *finish(struct demand *demand, bool is_fine)
{
	json_decref(demand->seen);
	if (!is_fine) {
		json_decref(demand->files);
		return NULL;
	}
	return cli_must(json_pack("{sI sI sb so}", "pool_pages", demand->nr_pages, "shared_pages",
				  demand->nr_shared_pages, "exact", demand->is_exact, "files",
				  demand->files));
}

static json_t *add_segment(struct demand *demand, const struct hp_segment_plan *plan,
			   long nr_processes)
{
	long nr_images = nr_processes < demand->nr_nodes ? nr_processes : demand->nr_nodes;
	json_int_t nr_pages =
		(json_int_t)plan->nr_pages * (plan->is_shared ? nr_images : nr_processes);

	demand->nr_pages += nr_pages;
	demand->nr_shared_pages += plan->is_shared ? nr_pages : 0;
	demand->is_exact &= plan->is_exact;
	return json_pack("{sI ss sI sI sb ss}", "index", (json_int_t)plan->segment.index, "kind",
			 hp_kind_name(plan->segment.kind), "size",
			 (json_int_t)hp_span_len(plan->segment.bytes), "pool_pages", nr_pages,
			 "shared", plan->is_shared, "reason", hp_reason_name(plan->reason));
}

static bool is_new(struct demand *demand, const struct stat *st)
{
	char key[40];

	snprintf(key, sizeof(key), "%lx:%lx", st->st_dev, st->st_ino);
	return !json_object_get(demand->seen, key) &&
	       !json_object_set_new(demand->seen, key, json_true());
}

static void add_object(struct demand *demand, const struct hp_elf *elf,
		       const struct hp_object *object, bool loads_aligned, long nr_processes)
{
	json_t *segments = cli_must(json_array());
	json_int_t before = demand->nr_pages;
	struct hp_segment_plan plan;

	for (size_t i = 0; i < object->nr_phdr; i++)
		if (hp_plan_segment(&demand->settings, elf, object, i, loads_aligned, &plan) &&
		    demand->settings.kinds & 1U << plan.segment.kind)
			json_array_append_new(segments, add_segment(demand, &plan, nr_processes));
	json_array_append_new(demand->files,
			      json_pack("{so sI so}", "path", hp_json_name(object->path),
					"pool_pages", demand->nr_pages - before, "segments",
					segments));
}

static bool add_file(struct demand *demand, const char *name, long nr_processes)
{
	struct hp_elf elf;
	int err = hp_elf_open(name, &elf);
	struct hp_object object;
	char *path;

	if (err) {
		cli_warn("%s: %s", name, hp_elf_strerror(&elf, err));
		return false;
	}
	path = realpath(name, NULL);
	object = hp_elf_object(&elf);
	object.name = name;
	object.path = path ? path : name;
	if (is_new(demand, &elf.stat))
		add_object(demand, &elf, &object,
			   (demand->has_align_module && !elf.is_program) ||
				   hp_loads_aligned(name, &elf),
			   nr_processes);
	free(path);
	hp_elf_close(&elf);
	return true;
}

static bool add_program(struct demand *demand, struct hp_program *program, long nr_processes)
{
	bool is_fine;

	if (program->obstacle) {
		cli_warn("%s: %s; %s", program->path, hp_reason_text(program->obstacle),
			 hp_reason_remedy(program->obstacle));
		return true;
	}
	if (hp_program_list(program))
		cli_warn("%s: this system's loader cannot list its libraries, so they are left out",
			 program->path);
	if (program->missing)
		cli_warn("%s: %s was not found, so it is left out; set LD_LIBRARY_PATH",
			 program->path, program->missing);
	is_fine = add_file(demand, program->path, nr_processes);
	for (size_t i = 0; i < program->nr_libraries && is_fine; i++)
		is_fine = add_file(demand, program->libraries[i], nr_processes);
	return is_fine;
}

json_t *demand_of_files(const struct launch *launch, long nr_processes, char *const *files)
{
	struct demand demand = start(launch);
	struct hp_program program;
	bool is_fine = true;

	for (; *files && is_fine; files++) {
		int err = hp_program_find(*files, &program);

		if (err) {
			cli_warn("%s: %s", *files,
				 err == -ENOEXEC ? "not a program, a library or a script" :
						   strerror(-err));
			return finish(&demand, false);
		}
		demand.has_align_module = launch_aligns(launch, (char *[]){ *files, NULL });
		is_fine = add_program(&demand, &program, nr_processes);
		hp_program_free(&program);
	}
	return finish(&demand, is_fine);
}

/* Counts the loads of each file. The runtime has matched the patterns, with the loader's names. */
static void count_load(const struct hp_logged_outcome *logged, void *loads)
{
	json_t *by_index = json_object_get(loads, logged->path);
	char index[24];

	if (!by_index) {
		by_index = cli_must(json_object());
		json_object_set_new_nocheck(loads, logged->path, by_index);
	}
	snprintf(index, sizeof(index), "%zu", logged->index);
	json_object_set_new(by_index, index, json_integer(cli_int(by_index, index) + 1));
	json_object_set_new(by_index, "loads", json_integer(cli_int(by_index, index)));
	if (logged->outcome.reasons & HP_REASON_BIT(HP_FILTERED))
		json_object_set_new(by_index, "filtered", json_true());
}

json_t *demand_of_command(const struct launch *launch, long nr_processes, char *const *argv)
{
	struct supervision supervision = { .stdout_to_stderr = true };
	struct demand demand = start(launch);
	struct launch idle = *launch;
	json_t *loads, *file;
	const char *path;

	idle.values[HP_VAR_BACKEND] = hp_backend_name(HP_SMALL);
	idle.align = ALIGN_OFF;
	if (supervise(&supervision, &idle, argv))
		return finish(&demand, false);
	loads = cli_must(json_object());
	hp_logfile_read(supervision.log, count_load, loads);
	supervise_finish(&supervision);
	if (supervision.wait_status)
		cli_warn("%s failed, so what it would have loaded is not known", argv[0]);

	demand.has_align_module = launch_aligns(launch, argv);
	demand.settings.only = demand.settings.skip = NULL;
	json_object_foreach(loads, path, file)
		if (!json_object_get(file, "filtered"))
			add_file(&demand, path,
				 nr_processes > 1 ? nr_processes : cli_int(file, "loads"));
	json_decref(loads);
	return finish(&demand, !supervision.wait_status);
}

json_t *demand_of_operands(const struct launch *launch, long nr_processes, int argc, char **argv,
			   const char *after_dashes)
{
	if (optind == argc) {
		cli_warn("name a FILE, or a COMMAND behind '--'");
		return NULL;
	}
	if (strcmp(argv[optind - 1], "--") != 0)
		return demand_of_files(launch, nr_processes, argv + optind);
	/* getopt_long() has moved any FILE behind the "--", and a FILE must never be executed. */
	if (argv[optind] != after_dashes) {
		cli_warn("name either FILEs, or a COMMAND behind '--'");
		return NULL;
	}
	return demand_of_command(launch, nr_processes, argv + optind);
}

const char *demand_after_dashes(char **argv)
{
	while (*argv && strcmp(*argv, "--") != 0)
		argv++;
	return *argv ? argv[1] : NULL;
}
