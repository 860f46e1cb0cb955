#include "hugepagectl/check/recommend.h"

#include <stdlib.h>

#include "hugepagectl/check/envscript.h"
#include "hugepagectl/proc/environment.h"
#include "hugepagectl/spawn/launch.h"
#include "hugepagectl/util/cli.h"

/* Leaves in this process's environment what `run` would export, with only our own preload. */
static int rehearse_run(char *const *envp)
{
	static const struct launch plain_run;
	struct hp_settings settings;

	hp_settings_parse(&settings, envp);
	for (enum hp_variable variable = 0; variable < HP_NR_VARIABLES; variable++)
		if (settings.undefined & 1U << variable)
			unsetenv(hp_variable_name(variable));
	unsetenv("LD_PRELOAD");
	return launch_export(&plain_run);
}

static int add_own_variables(FILE *out, char *const *envp)
{
	int err = 0;

	for (enum hp_variable variable = 0; variable < HP_NR_VARIABLES && !err; variable++) {
		const char *name = hp_variable_name(variable), *value = getenv(name);

		if (value)
			err = hp_envscript_add(out, HP_CHANGE_SET, name, value);
		else if (hp_environment_get(envp, name))
			err = hp_envscript_add(out, HP_CHANGE_UNSET, name, "");
	}
	/* The user's own preloads come first, as sanitizers insist. */
	return err ? err :
		     hp_envscript_add(out, HP_CHANGE_APPEND, "LD_PRELOAD", getenv("LD_PRELOAD"));
}

static int add_rules(FILE *out, const struct hp_rules *rules, char *const *envp)
{
	int err = 0;

	for (size_t i = 0; i < rules->count && !err; i++) {
		const struct hp_rule *rule = &rules->list[i];

		if (rule->suggested)
			err = hp_envscript_add(out, HP_CHANGE_SET, rule->variable, rule->suggested);
		else if (!hp_rule_accepts(rule, hp_environment_get(envp, rule->variable)))
			err = hp_envscript_add(out, HP_CHANGE_UNSET, rule->variable, "");
	}
	return err;
}

int recommend_environment(const char *path, const struct inspection *inspection)
{
	FILE *out;

	if (rehearse_run(inspection->envp))
		return EXIT_ERROR;
	out = output_open(path);
	if (!out)
		return EXIT_ERROR;
	hp_envscript_begin(out);
	if (add_own_variables(out, inspection->envp) ||
	    add_rules(out, &inspection->rules, inspection->envp))
		cli_must(NULL);
	hp_envscript_end(out);
	return output_close(out, path);
}
