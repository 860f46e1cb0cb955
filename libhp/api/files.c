/* The calls that read and edit files. */
#include <errno.h>
#include <stdlib.h>

#include "libhp/api/api.h"
#include "libhp/elf/alignment.h"
#include "libhp/elf/edit.h"
#include "libhp/elf/plan.h"
#include "libhp/elf/save.h"
#include "libhp/profile/profile.h"

int hp_mark_get(const char *path, long index)
{
	struct hp_elf elf;
	int outcome = hp_elf_open(path, &elf);

	/* Marking the copy in memory checks the index. */
	if (!outcome)
		outcome = hp_elf_mark(&elf, index);
	if (!outcome)
		outcome = !hp_elf_is_changed(&elf);
	hp_elf_close(&elf);
	return outcome;
}

static int save_and_close(struct hp_elf *elf, const char *path, int err)
{
	char checksum[PATH_MAX];

	if (!err)
		err = hp_elf_breaks_checksum(elf, path, checksum) ? -EKEYREJECTED :
								    hp_elf_save(elf, path);
	hp_elf_close(elf);
	return err;
}

int hp_mark_set(const char *path, long index)
{
	struct hp_elf elf;
	int err = hp_elf_open(path, &elf);

	if (err)
		return err;
	if (index == HP_ALL_SEGMENTS || index == HP_CODE_SEGMENTS)
		hp_elf_mark_all(&elf, index == HP_CODE_SEGMENTS ? PF_X : 0);
	else
		err = hp_elf_mark(&elf, index);
	return save_and_close(&elf, path, err);
}

int hp_mark_clear_all(const char *path)
{
	struct hp_elf elf;
	int err = hp_elf_open(path, &elf);

	if (!err)
		hp_elf_unmark_all(&elf);
	return save_and_close(&elf, path, err);
}

static hp_reasons reasons_of(const struct hp_segment_plan *plan)
{
	return HP_REASON_BIT(plan->is_stale && !plan->reason ? HP_STALE_PROFILE : plan->reason);
}

static void plan_segments(const struct hp_settings *settings, const struct hp_elf *elf,
			  const struct hp_object *object, enum hp_forecast forecast,
			  struct hp_report *report)
{
	struct hp_segment_plan plan;
	struct hp_outcome outcome;

	for (size_t i = 0; i < object->nr_phdr; i++) {
		if (!hp_plan_segment(settings, elf, object, i, forecast, &plan))
			continue;
		outcome = hp_outcome_of(settings, object->path, &plan.segment,
					&(struct hp_remap_outcome){ plan.backend, plan.is_shared,
								    plan.nr_pages * HP_HUGE_SIZE,
								    reasons_of(&plan) });
		hp_report_add(&outcome, report);
	}
}

static int plan(const char *name, const struct hp_settings *settings, struct hp_report *report)
{
	struct hp_elf elf;
	int err = hp_elf_open(name, &elf);
	struct hp_object object;
	char *path;

	if (err)
		return err;
	path = realpath(name, NULL);
	object = hp_elf_object(&elf);
	object.name = name;
	object.path = path ? path : name;
	plan_segments(settings, &elf, &object,
		      hp_loads_aligned(name, &elf) ? HP_OFFSET_KNOWN : HP_OFFSET_VARIES, report);
	free(path);
	hp_elf_close(&elf);
	return 0;
}

int hp_plan_file(const char *path, const struct hp_options *options, struct hp_report **out)
{
	struct hp_report *report = hp_report_new();
	struct hp_settings settings;
	int err = report ? hp_options_apply(options, &settings) : -ENOMEM;

	if (err)
		return hp_report_finish(report, err, out);
	hp_options_load_profile(&settings);
	err = plan(path, &settings, report);
	hp_profile_unload(&settings);
	return hp_report_finish(report, err, out);
}
