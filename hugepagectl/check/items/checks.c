#include "hugepagectl/check/items/checks.h"

#include <errno.h>
#include <string.h>

#include "hugepagectl/host/hostwide/mode.h"
#include "hugepagectl/plan/shortfall.h"
#include "hugepagectl/spawn/holder.h"
#include "libhp/base/string.h"
#include "libhp/format/format.h"
#include "libhp/profile/profile.h"

void hp_check_add(struct hp_check *check, const char *name, const char *summary, const char *fix,
		  const char *why)
{
	json_t *item =
		json_pack("{ss sb so}", "name", name, "ok", !fix, "summary", hp_json_name(summary));
	bool has_colour = cli_has_colour(stdout);

	json_array_append_new(check->items, cli_must(item));
	if (fix) {
		check->nr_findings++;
		cli_json_set(item, "fix", hp_json_name(fix));
		cli_json_set(item, "reason", hp_json_name(why));
	}
	if (check->as_json)
		return;
	printf("%s%-5s%s %s: %s\n",
	       !has_colour ? "" :
	       fix	   ? "\033[31m" :
			     "\033[32m",
	       fix ? "[NOK]" : "[OK]", has_colour ? "\033[0m" : "", name, cli_name(summary));
	if (fix) {
		fputs("      fix: ", stdout);
		cli_print_command(stdout, fix);
		printf("      why: %s\n", cli_name(why));
	}
	fflush(stdout);
}

/* As in the runtime, a section may name the program's file or the name that starts it. */
static struct hp_values read_values(const struct hp_check *check, const char *command)
{
	const char *path = check->program.path;
	struct hp_values values;

	/* The path is the command's own, as found in PATH, unless that is a script. */
	if (path && command && strcmp(hp_string_base_name(path), command) == 0)
		command = path;
	values = hostwide_values_for(check->host->root, (const char *[]){ path, command, NULL });
	hp_values_read(&values, check->envp);
	return values;
}

static int find_program(char *command, struct hp_program *program)
{
	int err = hp_program_find(command, program);

	if (err == -ENOEXEC)
		return cli_error("%s is neither an ELF file nor a script; name its interpreter",
				 command);
	if (!err && !program->obstacle)
		err = hp_program_list(program, NULL);
	return err ? cli_error("%s: %s", command, strerror(-err)) : 0;
}

static int plan_program(struct hp_check *check, char *command, const struct hp_values *values)
{
	/* If the variables select something by themselves, the program starts without `run`. */
	struct launch launch = { .is_bare = hp_settings_active(&check->settings) &&
					    !check->settings.is_profile_alone };
	struct hp_settings settings;

	if (launch.is_bare)
		memcpy(launch.values, values->of, sizeof(launch.values));
	/* A bad profile is an item of the list, and no error. */
	launch_settings(&launch, &settings);
	hp_profile_load(&settings, &(struct hp_text_error){ 0 });
	launch.profile = settings.profile;
	return plan_of_files(&launch, 1, (char *[]){ command, NULL }, &check->plan);
}

int hp_check_all(struct hp_check *check, char *command)
{
	struct hp_values values;

	if (command && find_program(command, &check->program))
		return EXIT_ERROR;
	values = read_values(check, command);
	hp_settings_make(&check->settings, &values);
	if (command && !check->program.obstacle && !check->program.missing &&
	    plan_program(check, command, &values))
		return EXIT_ERROR;
	check->items = cli_must(json_array());
	check->is_live = hp_sysroot_is_live(check->host->root);
	check->is_host_wide = hostwide_is_on(check->host->root);
	/* A saved tree cannot show whether shm works. */
	check->needs_pool = !check->is_live || shortfall_may_use_pool(&check->settings) ||
			    !hp_settings_use(&check->settings, HP_SHM) || holder_check_shm();
	hp_check_system(check);
	hp_check_host_wide(check);
	hp_check_cache(check);
	hp_check_pool(check);
	if (check->is_live)
		hp_check_runtime(check);
	hp_check_variables(check);
	return 0;
}
