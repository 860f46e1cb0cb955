#include <stdlib.h>

#include "hugepagectl/check/items/checks.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/string.h"
#include "libhp/headers/headers.h"
#include "libhp/profile/hot.h"

/* The path of a file that has changed since it was profiled, or NULL. */
static const char *find_stale(const struct plan *plan)
{
	for (size_t i = 0; i < plan->nr_files; i++)
		if (plan->files[i].is_stale)
			return plan->files[i].path;
	return NULL;
}

/* A profile names no directory, so a library that the program opens later cannot be found. */
static const char *find_unchecked(const struct plan *plan, const struct hp_profile *profile)
{
	for (size_t i = 0; i < profile->nr_files; i++) {
		const char *name = profile->files[i].name;
		size_t at = 0;

		while (at < plan->nr_files &&
		       !hp_profile_names_match(name, hp_string_base_name(plan->files[at].path)))
			at++;
		if (at == plan->nr_files)
			return name;
	}
	return NULL;
}

void hp_check_profile(struct hp_check *check)
{
	struct hp_settings settings = check->settings;
	struct hp_checklist *list = &check->list;
	const char *path = hp_checklist_quote(list, settings.profile_path);
	char *mistake = launch_try_profile(&settings);
	const char *stale = find_stale(&check->plan), *unchecked;

	if (mistake) {
		hp_checklist_nok(list, "profile", "%s", mistake);
		hp_checklist_fix(list, "unset HUGEPAGE_PROFILE");
		hp_checklist_why(list, "nothing is remapped until it is unset or corrected");
	} else if (stale) {
		hp_checklist_nok(list, "profile", "%s is stale: it is of another build of %s", path,
				 stale);
		hp_checklist_fix(list, "hugepagectl profile -o %s -- COMMAND", path);
		hp_checklist_why(list,
				 "all code of that file counts as hot, and may not fit the pool");
	} else if ((unchecked = find_unchecked(&check->plan, settings.profile))) {
		hp_checklist_ok(
			list, "profile",
			"only the hot pages of %s move; not known whether it is stale for %s, so name that file as the PROGRAM, or use run --report",
			path, unchecked);
	} else {
		hp_checklist_ok(list, "profile", "only the hot pages of %s move", path);
	}
	free(mistake);
	hp_profile_unload(&settings);
}
