#include "hugepagectl/predict/obstacles.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "hugepagectl/cli/cli.h"
#include "hugepagectl/host/images.h"
#include "hugepagectl/launch/program.h"
#include "hugepagectl/predict/trial.h"
#include "libhp/cache/pool.h"
#include "libhp/elf/alignment.h"
#include "libhp/plan/choice.h"

/* A search among the start-up files for one segment that would go on huge pages. */
struct search {
	struct hp_settings settings;
	bool has_align_module;
	size_t nr_free; /* pool pages */
	bool has_candidate, has_found;
};

static bool thp_works(const struct search *search, const struct hp_elf *elf,
		      const struct hp_object *object, const struct hp_segment *segment)
{
	struct hp_settings thp = search->settings;
	struct hp_remap_outcome outcome;
	struct hp_span mapping;

	if (!(search->has_align_module && !elf->is_program) && !hp_loads_aligned(object->name, elf))
		return false;
	/* The work is not lost: the command finds these pages huge in the page cache. */
	hp_settings_set(&thp, HP_VAR_BACKEND, hp_backend_name(HP_THP));
	outcome = hp_trial_segment(&thp, object, segment->index, elf->fd, &mapping);
	munmap((void *)mapping.start, hp_span_len(mapping));
	return outcome.huge_bytes > 0;
}

static bool would_work(const struct search *search, const struct hp_elf *elf,
		       const struct hp_object *object, const struct hp_segment *segment)
{
	struct hp_extents movable = hp_segment_movable(segment);
	/* Where copies of code work, nobody searches. */
	hp_backends failing = segment->kind == HP_DATA ? 0 : HP_BACKEND_BIT(HP_COPY);
	enum hp_backend backend;
	hp_reasons skipped = 0;

	if (hp_extents_nr_pages(&movable) > search->nr_free)
		failing |= HP_BACKEND_BIT(HP_POOL);
	backend = hp_backend_choose(&search->settings, segment, failing, &skipped);
	if (backend == HP_THP && !thp_works(search, elf, object, segment))
		backend = hp_backend_choose(&search->settings, segment,
					    failing | HP_BACKEND_BIT(HP_THP), &skipped);
	return backend != HP_SMALL;
}

static void search_file(struct search *search, const char *name)
{
	struct hp_segment segment;
	struct hp_object object;
	struct hp_elf elf;

	if (search->has_found || hp_elf_open(name, &elf))
		return;
	object = hp_elf_object(&elf);
	object.name = name;
	for (size_t i = 0; i < object.nr_phdr && !search->has_found; i++) {
		if (!hp_segment_describe(&object, i, search->settings.edges, &segment) ||
		    hp_segment_select(&search->settings, &object, &segment))
			continue;
		search->has_candidate = true;
		search->has_found = would_work(search, &elf, &object, &segment);
	}
	hp_elf_close(&elf);
}

static bool has_images(const struct hp_settings *settings)
{
	struct hp_images images;

	hp_images_list(settings->cache, &images);
	free(images.items);
	return images.count > 0;
}

static bool works_on_a_scratch_file(const struct hp_settings *settings, enum hp_backend backend)
{
	bool works = false;

	if (hp_settings_use(settings, backend))
		hp_trial(backend, &works);
	return works;
}

static bool lacks_a_pool(const struct launch *launch, char *const *argv, struct hp_program *program)
{
	long nr_free = hp_pool_nr_free();
	struct search search = { .nr_free = nr_free > 0 ? nr_free : 0 };

	launch_settings(launch, &search.settings);
	/* Where /sys is hidden, there may well be one. */
	if (!hp_settings_use(&search.settings, HP_POOL) || access("/sys/kernel/mm", F_OK) ||
	    has_images(&search.settings) || works_on_a_scratch_file(&search.settings, HP_COPY))
		return false;
	search.has_align_module = launch_aligns(launch, argv);
	hp_program_list(program);
	search_file(&search, program->path);
	for (size_t i = 0; i < program->nr_libraries; i++)
		search_file(&search, program->libraries[i]);
	if (search.has_candidate)
		return !search.has_found;
	/* The large files come later, if at all. */
	return !search.nr_free && !works_on_a_scratch_file(&search.settings, HP_THP);
}

void obstacles_warn(const struct launch *launch, char *const *argv)
{
	struct hp_program program;

	if (hp_program_find(argv[0], &program))
		return;
	if (program.obstacle)
		cli_warn("%s: %s; %s", program.path, hp_reason_text(program.obstacle),
			 hp_reason_remedy(program.obstacle));
	else if (lacks_a_pool(launch, argv, &program))
		cli_warn("too few free pool pages, so the code stays on small pages; %s",
			 hp_reason_remedy(HP_POOL_EMPTY));
	hp_program_free(&program);
}
