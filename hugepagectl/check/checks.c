#include "hugepagectl/check/checks.h"

#include <errno.h>
#include <string.h>

#include "hugepagectl/advice/shortfall.h"
#include "hugepagectl/cli/cli.h"
#include "hugepagectl/hostwide/mode.h"
#include "hugepagectl/predict/plan.h"
#include "libhp/memory/shm.h"
#include "libhp/profile/profile.h"

int hp_check_study_program(struct hp_check *check, char *name, struct hp_program *program)
{
	struct launch plain_run = { 0 };
	struct hp_profile_error error;
	struct hp_settings settings;
	int err = hp_program_find(name, program);
	char *files[] = { name, NULL };

	check->program = program;
	if (err == -ENOEXEC)
		return cli_error("%s is neither an ELF file nor a script; name its interpreter",
				 name);
	if (!err && program->obstacle == HP_OK)
		err = hp_program_list(program, NULL);
	if (err)
		return cli_error("%s: %s", name, strerror(-err));
	if (program->obstacle != HP_OK || program->missing)
		return 0;
	/* A bad profile is an item of the list, and no error. */
	launch_settings(&plain_run, &settings);
	hp_profile_load(&settings, &error);
	plain_run.profile = settings.profile;
	err = plan_of_files(&plain_run, 1, files, &check->plan);
	hp_profile_unload(&settings);
	return err;
}

/* A saved tree cannot show whether shm works. */
static bool needs_pool(const struct hp_check *check)
{
	return !hp_sysroot_is_live(check->host->root) || shortfall_may_use_pool(&check->settings) ||
	       !hp_settings_use(&check->settings, HP_SHM) || hp_shm_check();
}

void hp_check_all(struct hp_check *check, const struct hp_rules *rules)
{
	struct hp_values values = hostwide_values(check->host->root);

	check->is_host_wide = hostwide_is_on(check->host->root);
	hp_values_read(&values, check->envp);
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
	hp_check_rules(check, rules);
}
