#include <stdlib.h>
#include <string.h>

#include "hugepagectl/check/items/checks.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/string.h"
#include "libhp/format/format.h"
#include "libhp/headers/headers.h"
#include "libhp/profile/hot.h"

static bool is_other_build(struct hp_profile *profile, const char *path)
{
	struct hp_notes notes = { 0 };
	struct hp_object object;
	struct hp_elf elf;
	bool is_stale;

	if (hp_elf_open(path, &elf))
		return false;
	object = hp_elf_object(&elf);
	object.path = path;
	hp_notes_read(elf.fd, &object, &notes);
	is_stale = hp_profile_find(profile, &object, &notes, elf.stat.st_size).is_stale;
	hp_elf_close(&elf);
	return is_stale;
}

/* A program may open its libraries late, as Python does. But the profile says where they were. */
static char *find_stale_by_comment(const struct hp_settings *settings)
{
	FILE *file = fopen(settings->profile_path, "re");
	char *line = NULL, *stale = NULL;
	size_t size = 0;

	while (file && !stale && getline(&line, &size, file) > 0) {
		if (!hp_string_starts(line, HP_PROFILE_PATH_COMMENT))
			continue;
		line[strcspn(line, "\r\n")] = '\0';
		hp_unescape_name(line);
		if (is_other_build(settings->profile, line + strlen(HP_PROFILE_PATH_COMMENT)))
			stale = cli_text("%s", line + strlen(HP_PROFILE_PATH_COMMENT));
	}
	if (file)
		fclose(file);
	free(line);
	return stale;
}

/* The path of a file that has changed since it was profiled, or NULL. The caller frees it. */
static char *find_stale(const struct hp_check *check, const struct hp_settings *settings)
{
	for (size_t i = 0; i < check->plan.nr_files; i++)
		if (check->plan.files[i].is_stale)
			return cli_text("%s", check->plan.files[i].path);
	return find_stale_by_comment(settings);
}

void hp_check_profile(struct hp_check *check)
{
	struct hp_settings settings = check->settings;
	struct hp_checklist *list = &check->list;
	const char *path = hp_checklist_quote(list, settings.profile_path);
	char *mistake = launch_try_profile(&settings);
	char *stale = mistake ? NULL : find_stale(check, &settings);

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
	} else {
		hp_checklist_ok(list, "profile", "only the hot pages of %s move", path);
	}
	free(stale);
	free(mistake);
	hp_profile_unload(&settings);
}
