#include "hugepagectl/check/items/checks.h"

#include <errno.h>
#include <string.h>

#include "hugepagectl/host/hostwide/mode.h"
#include "hugepagectl/plan/plan.h"
#include "hugepagectl/plan/shortfall.h"
#include "hugepagectl/spawn/holder.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/string.h"
#include "libhp/profile/profile.h"

/* As in the runtime, a section may name the program's file or the name that starts it. */
static struct hp_values read_values(const struct hp_check *check)
{
	const char *path = check->program ? check->program->path : NULL, *command = check->command;
	char *file = path ? realpath(path, NULL) : NULL;
	struct hp_values values;

	/* The path is the command's own, as found in PATH, unless that is a script. */
	if (path && strcmp(hp_string_base_name(path), command) == 0)
		command = path;
	values = hostwide_values_for(check->host->root, (const char *[]){ file, command, NULL });
	free(file);
	hp_values_read(&values, check->envp);
	return values;
}

/* If the variables select something by themselves, the program starts without `run`. */
static struct launch launch_of(const struct hp_check *check)
{
	struct hp_values values = read_values(check);
	struct launch launch = { 0 };
	struct hp_settings settings;

	hp_settings_make(&settings, &values);
	launch.is_bare = hp_settings_active(&settings) && !settings.is_profile_alone;
	if (launch.is_bare)
		memcpy(launch.values, values.of, sizeof(launch.values));
	return launch;
}

int hp_check_study_program(struct hp_check *check, char *name, struct hp_program *program)
{
	struct launch launch;
	struct hp_profile_error error;
	struct hp_settings settings;
	int err = hp_program_find(name, program);
	char *files[] = { name, NULL };

	check->program = program;
	check->command = name;
	if (err == -ENOEXEC)
		return cli_error("%s is neither an ELF file nor a script; name its interpreter",
				 name);
	if (!err && program->obstacle == HP_OK)
		err = hp_program_list(program, NULL);
	if (err)
		return cli_error("%s: %s", name, strerror(-err));
	if (program->obstacle != HP_OK || program->missing)
		return 0;
	launch = launch_of(check);
	/* A bad profile is an item of the list, and no error. */
	launch_settings(&launch, &settings);
	hp_profile_load(&settings, &error);
	launch.profile = settings.profile;
	err = plan_of_files(&launch, 1, files, &check->plan);
	hp_profile_unload(&settings);
	return err;
}

/* A saved tree cannot show whether shm works. */
static bool needs_pool(const struct hp_check *check)
{
	return !hp_sysroot_is_live(check->host->root) || shortfall_may_use_pool(&check->settings) ||
	       !hp_settings_use(&check->settings, HP_SHM) || holder_check_shm();
}

void hp_check_all(struct hp_check *check, const struct hp_rules *rules)
{
	struct hp_values values = read_values(check);

	check->is_host_wide = hostwide_is_on(check->host->root);
	hp_settings_make(&check->settings, &values);
	check->needs_pool = needs_pool(check);
	check->suits_thp = hp_sysroot_is_live(check->host->root) && hp_check_suits_thp(check);
	hp_check_system(check);
	hp_check_host_wide(check);
	hp_check_budget(check);
	hp_check_cache(check);
	hp_check_pool(check);
	if (hp_sysroot_is_live(check->host->root))
		hp_check_runtime(check);
	hp_check_variables(check);
	if (check->settings.profile_path)
		hp_check_profile(check);
	hp_check_rules(check, rules);
}
