#include <dlfcn.h>
#include <unistd.h>

#include "hugepagectl/check/items/checks.h"
#include "hugepagectl/plan/trial.h"
#include "hugepagectl/spawn/locate.h"
#include "libhp/elf/alignment.h"
#include "libhp/elf/scratch.h"

/* Returns why it failed, or HP_OK. Then *@summary says what was seen. */
static enum hp_reason try_backend(const struct hp_check *check, enum hp_backend backend,
				  int scratch, const char **summary)
{
	bool has_pages = backend != HP_POOL || (check->nr_in_budget && check->needs_pool);
	enum hp_reason reason = has_pages ? hp_trial(backend, scratch) : HP_OVER_BUDGET;

	*summary = "2 MiB of code went on a huge page";
	/* A pool that was sized to fit has no page to spare once the images are there. */
	if (check->nr_cached && (reason == HP_POOL_SHORT || reason == HP_OVER_BUDGET)) {
		*summary = cli_format("no page is free for a trial; your images hold %ld",
				      check->nr_cached);
		return HP_OK;
	}
	return reason;
}

/*
 * A backend is a finding when it is switched on and none of those before it works. But many kernels
 * have no thp, which is no fault if the pool or shm comes next and works. And thp takes only
 * aligned files, so it cannot stand in for shm.
 */
static bool is_needed(const struct hp_settings *settings, hp_backends failing,
		      enum hp_backend backend)
{
	if (backend == HP_THP && hp_backend_has_images(hp_backend_next(settings, HP_CODE, failing)))
		return false;
	failing |= backend == HP_SHM ? HP_BACKEND_BIT(HP_THP) : 0;
	return hp_backend_next(settings, HP_CODE, failing & ~HP_BACKEND_BIT(backend)) == backend;
}

/* Returns those that fail. */
static hp_backends check_backends(struct hp_check *check)
{
	enum hp_reason reasons[HP_NR_BACKENDS];
	const char *summaries[HP_NR_BACKENDS];
	hp_backends failing = 0;
	int scratch = -1;

	for (size_t i = 0; i < HP_NR_SCRATCH_PLACES && scratch < 0; i++)
		scratch = hp_scratch_open(i);
	if (scratch < 0) {
		hp_check_add(
			check, "scratch",
			"no backend was tried, since check cannot make its scratch file",
			"set HOME to such a directory, or raise ulimit -f",
			"a trial needs a file of 4 MiB that may be executed, in /var/tmp, /tmp or HOME");
		return 0;
	}
	for (enum hp_backend each = 0; each < HP_NR_BACKENDS; each++)
		if ((reasons[each] = try_backend(check, each, scratch, &summaries[each])))
			failing |= HP_BACKEND_BIT(each);
	close(scratch);
	for (enum hp_backend each = 0; each < HP_NR_BACKENDS; each++) {
		const char *name = cli_format("trial-%s", hp_backend_name(each));
		enum hp_reason reason = reasons[each];

		if (each == HP_POOL && !check->needs_pool)
			hp_check_ok(check, name, "not tried, since run would not use the pool");
		else if (!reason)
			hp_check_ok(check, name, "%s", summaries[each]);
		else if (!is_needed(&check->settings, failing, each))
			hp_check_ok(check, name, "failed, but is not needed: %s",
				    hp_reason_text(reason));
		else
			hp_check_add(check, name, "2 MiB of code stayed on small pages",
				     check->fixes[reason] ?: hp_reason_remedy(reason),
				     hp_reason_text(reason));
	}
	return failing;
}

/* Without a program, the C library stands for the files that programs load. */
static const char *sample_file(const struct hp_program *program)
{
	Dl_info info;

	if (!program->path)
		return dladdr(stdout, &info) ? info.dli_fname : "/proc/self/exe";
	for (size_t i = 0; i < program->nr_libraries; i++)
		if (!hp_filesystem_aligns(program->libraries[i].name))
			return program->libraries[i].name;
	return program->path;
}

/* Only thp needs aligned files. The runtime gives the pool the repeating offsets that it needs. */
static void check_alignment(struct hp_check *check, const char *path, hp_backends failing)
{
	const struct hp_settings *settings = &check->settings;
	bool relies_on_thp =
		hp_backend_next(settings, HP_CODE, failing) == HP_THP &&
		hp_backend_next(settings, HP_CODE, failing | HP_BACKEND_BIT(HP_THP)) != HP_SHM;

	if (hp_filesystem_aligns(path))
		hp_check_ok(check, "alignment", "the filesystem of %s aligns large files to 2 MiB",
			    path);
	else
		hp_check_add(
			check, "alignment",
			cli_format(
				"the filesystem of %s does not align files, which only thp needs%s",
				path,
				hp_glibc_honours_p_align() ?
					"" :
					"; with this glibc, start-up libraries get private copies"),
			relies_on_thp ? "export HUGEPAGE_BACKEND=thp,shm" : NULL,
			"thp works only on aligned files; shm and the pool work on any");
}

static void check_program(struct hp_check *check)
{
	const struct hp_program *program = &check->program;

	if (program->obstacle)
		hp_check_add(
			check, "program", cli_format("the runtime cannot enter %s", program->path),
			hp_reason_remedy(program->obstacle), hp_reason_text(program->obstacle));
	else if (program->missing)
		hp_check_add(check, "program",
			     cli_format("%s needs %s, which is not found", program->path,
					program->missing),
			     "install it, or add its directory to LD_LIBRARY_PATH",
			     "the program cannot start without it");
	else
		hp_check_ok(
			check, "program",
			"%s and its start-up libraries need %ld page%s; 'plan -- COMMAND' also counts what it loads later",
			program->path, check->plan.nr_pages, cli_plural(check->plan.nr_pages));
}

void hp_check_runtime(struct hp_check *check)
{
	const char *path = sample_file(&check->program), *closed = locate_closed(locate_preload());

	if (closed)
		hp_check_add(check, "other-users",
			     cli_format("%s is closed to other users", closed),
			     "install libhp where all can read it, such as /opt",
			     "a job that changes its user cannot load the runtime from there");
	if (hp_settings_use(&check->settings, HP_THP))
		check->suits_thp = check->plan.nr_shared_pages ?
					   plan_suits_thp(&check->plan) :
					   hp_filesystem_aligns(path) && hp_thp_works_like(path);
	check_alignment(check, path, check_backends(check));
	if (check->program.path)
		check_program(check);
}
