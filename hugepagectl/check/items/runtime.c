#include <dlfcn.h>
#include <string.h>

#include "hugepagectl/check/items/checks.h"
#include "hugepagectl/plan/remedy.h"
#include "hugepagectl/plan/trial.h"
#include "hugepagectl/proc/environment.h"
#include "hugepagectl/spawn/launch.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/span.h"
#include "libhp/elf/alignment.h"
#include "libhp/plan/choice.h"

static const char *const trial_names[HP_NR_BACKENDS] = { [HP_POOL] = "trial-pool",
							 [HP_THP] = "trial-thp",
							 [HP_SHM] = "trial-shm",
							 [HP_COPY] = "trial-copy" };

static enum hp_reason first_reason(hp_reasons reasons)
{
	reasons &= ~HP_REASON_BIT(HP_OK);
	return reasons ? hp_reason_first(reasons) : HP_REFUSED;
}

static void try_backend(struct hp_check *check, enum hp_backend backend, bool *works,
			enum hp_reason *reason)
{
	*works = false;
	if (backend == HP_POOL && (!check->nr_in_budget || !check->needs_pool))
		*reason = HP_OVER_BUDGET;
	else
		*reason = first_reason(hp_trial(backend, works));
	/* A pool that was sized to fit has no page to spare once the images are there. */
	if (backend == HP_POOL && check->nr_cached &&
	    (*reason == HP_POOL_SHORT || *reason == HP_OVER_BUDGET))
		*reason = HP_OK;
}

/*
 * A backend is a finding when it is switched on and none of those before it works. But many kernels
 * have no thp, which is no fault if the pool or shm comes next and works.
 */
static bool is_needed(const struct hp_settings *settings, hp_backends failing,
		      enum hp_backend backend)
{
	if (backend == HP_THP && hp_backend_has_images(hp_backend_next(settings, HP_CODE, failing)))
		return false;
	return hp_backend_next(settings, HP_CODE, failing & ~HP_BACKEND_BIT(backend)) == backend;
}

/* An earlier item may have the remedy already, and two that differ would only confuse. */
static void advise(struct hp_check *check, enum hp_reason reason)
{
	const char *remedy = hp_reason_remedy_under(&check->settings, reason);
	struct hp_checklist *list = &check->list;
	const char *earlier = reason == HP_CGROUP_LIMIT ? "cgroup" :
			      reason == HP_THP_OFF	? "thp" :
							  "pool";

	if (!remedy_needs_plan(reason) && reason != HP_THP_OFF && *remedy)
		earlier = "";
	for (size_t i = 0; i < list->count; i++)
		if (!list->items[i].is_ok && !strcmp(list->items[i].name, earlier))
			remedy = list->items[i].fix;
	hp_checklist_fix(list, "%s", *remedy ? remedy : hp_reason_remedy(reason));
}

/* Returns those that fail. */
static hp_backends check_backends(struct hp_check *check)
{
	bool works[HP_NR_BACKENDS];
	hp_backends failing = 0;
	enum hp_reason reasons[HP_NR_BACKENDS];
	struct hp_checklist *list = &check->list;

	for (enum hp_backend each = 0; each < HP_NR_BACKENDS; each++) {
		try_backend(check, each, &works[each], &reasons[each]);
		if (!works[each] && reasons[each])
			failing |= HP_BACKEND_BIT(each);
	}
	for (enum hp_backend each = 0; each < HP_NR_BACKENDS; each++) {
		const char *name = trial_names[each], *cause = hp_reason_text(reasons[each]);

		if (works[each]) {
			hp_checklist_ok(list, name, "2 MiB of code went on a huge page");
		} else if (each == HP_POOL && !check->needs_pool) {
			hp_checklist_ok(list, name, "not tried, since run would not use the pool");
		} else if (!reasons[each]) {
			hp_checklist_ok(list, name,
					"no page is free for a trial; your images hold %ld",
					check->nr_cached);
		} else if (!is_needed(&check->settings, failing, each)) {
			hp_checklist_ok(list, name, "failed, but is not needed: %s", cause);
		} else {
			hp_checklist_nok(list, name, "2 MiB of code stayed on small pages");
			advise(check, reasons[each]);
			hp_checklist_why(list, "%s", cause);
		}
	}
	return failing;
}

/* Without a program, the C library stands for the files that programs load. */
static const char *sample_file(const struct hp_program *program)
{
	Dl_info info;

	if (!program)
		return dladdr(stdout, &info) ? info.dli_fname : "/proc/self/exe";
	for (size_t i = 0; i < program->nr_libraries; i++)
		if (!hp_filesystem_aligns(program->libraries[i].name))
			return program->libraries[i].name;
	return program->path;
}

/* Only thp needs aligned files. The runtime gives the pool the repeating offsets that it needs. */
static void check_alignment(struct hp_check *check, hp_backends failing)
{
	const char *path = sample_file(check->program);
	struct hp_checklist *list = &check->list;

	if (hp_filesystem_aligns(path)) {
		hp_checklist_ok(list, "alignment",
				"the filesystem of %s aligns large files to 2 MiB", path);
	} else if (hp_backend_next(&check->settings, HP_CODE, failing) != HP_THP ||
		   hp_backend_next(&check->settings, HP_CODE, failing | HP_BACKEND_BIT(HP_THP)) ==
			   HP_SHM) {
		hp_checklist_ok(list, "alignment",
				"the filesystem of %s does not align files, which only thp needs%s",
				path,
				hp_glibc_honours_p_align() ?
					"" :
					"; with this glibc, start-up libraries get private copies");
	} else {
		hp_checklist_nok(list, "alignment",
				 "the filesystem of %s does not align files to 2 MiB", path);
		hp_checklist_fix(list, "export HUGEPAGE_BACKEND=thp,shm");
		hp_checklist_why(list,
				 "thp works only on aligned files; shm and the pool work on any");
	}
}

static void check_program(struct hp_checklist *list, const struct hp_program *program,
			  long nr_needed)
{
	if (program->obstacle != HP_OK) {
		hp_checklist_nok(list, "program", "the runtime cannot enter %s", program->path);
		hp_checklist_fix(list, "%s", hp_reason_remedy(program->obstacle));
		hp_checklist_why(list, "%s", hp_reason_text(program->obstacle));
	} else if (program->missing) {
		hp_checklist_nok(list, "program", "%s needs %s, which is not found", program->path,
				 program->missing);
		hp_checklist_fix(list, "install it, or add its directory to LD_LIBRARY_PATH");
		hp_checklist_why(list, "the program cannot start without it");
	} else {
		hp_checklist_ok(
			list, "program",
			"%s and its start-up libraries need %ld page%s; 'plan -- COMMAND' also counts what it loads later",
			program->path, nr_needed, cli_plural(nr_needed));
	}
}

bool hp_check_suits_thp(const struct hp_check *check)
{
	if (!hp_settings_use(&check->settings, HP_THP))
		return false;
	if (check->plan.nr_shared_pages)
		return plan_suits_thp(&check->plan);
	return hp_filesystem_aligns(sample_file(check->program)) &&
	       hp_trial_thp_like(sample_file(check->program));
}

void hp_check_runtime(struct hp_check *check)
{
	check_alignment(check, check_backends(check));
	if (check->program)
		check_program(&check->list, check->program, check->plan.nr_pages);
}
