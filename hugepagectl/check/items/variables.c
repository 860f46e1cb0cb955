#include <string.h>

#include "hugepagectl/check/items/checks.h"
#include "hugepagectl/proc/environment.h"
#include "hugepagectl/spawn/locate.h"
#include "libhp/base/string.h"
#include "libhp/loader/linkmap.h"
#include "libhp/profile/hot.h"

#define SOURCE_SCRIPT "hugepagectl check --env-script hp.env; source hp.env"

/* For the variables that do not take 0 or 1. */
static const char *const meaningful_values[HP_NR_VARIABLES] = {
	[HP_VAR_BACKEND] = "a list from pool,thp,shm,copy",
	[HP_VAR_SEGMENTS] = "a list from code,rodata,data",
	[HP_VAR_DATA] = "pool or thp",
	[HP_VAR_BUDGET] = "reserved or all",
	[HP_VAR_COPIES] = "auto or always",
	[HP_VAR_ONLY] = "patterns without braces",
	[HP_VAR_SKIP] = "patterns without braces",
	[HP_VAR_CACHE_MAX] = "a size such as 2G",
};

static void check_values(struct hp_check *check)
{
	if (!check->settings.undefined)
		hp_check_ok(check, "variables", "none of libhp's has an undefined value");
	for (enum hp_variable variable = 0; variable < HP_NR_VARIABLES; variable++) {
		const char *name = hp_variable_name(variable);
		const char *value = hp_environment_get(check->envp, name);

		if (check->settings.undefined & 1U << variable)
			hp_check_add(check, "variables",
				     cli_format("%s=%s is undefined", name, cli_quote(value ?: "")),
				     cli_format("unset %s", name),
				     cli_format("it takes %s, and anything else %s",
						meaningful_values[variable] ?: "0 or 1",
						variable == HP_VAR_SKIP ? "skips every file" :
									  "is ignored"));
	}
}

static void check_preload(struct hp_check *check)
{
	const char *preload = hp_environment_get(check->envp, "LD_PRELOAD");
	bool is_loaded = preload && strstr(preload, PRELOAD_NAME);
	bool is_active = hp_settings_active(&check->settings);

	/* This process was started with the same list, so it shows what the loader makes of it. */
	if (is_loaded && !hp_linkmap_find_preload(PRELOAD_NAME))
		hp_check_add(
			check, "preload",
			"LD_PRELOAD names a " PRELOAD_NAME " that cannot be loaded here",
			"unset LD_PRELOAD; " SOURCE_SCRIPT,
			"its path may be from another host, or from outside the container; 'hugepagectl run' corrects it by itself");
	else if (check->is_host_wide)
		hp_check_ok(check, "preload", "LD_PRELOAD is not needed on this host");
	else if (is_loaded && is_active)
		hp_check_ok(check, "preload", "the runtime is preloaded and switched on");
	else if (is_loaded)
		hp_check_add(check, "preload", "the runtime is preloaded, but switched off",
			     "export LD_HUGEPAGE_LIB=1 HUGEPAGE_INHERIT=1",
			     "it acts only on what a variable selects");
	/* A profile alone may be meant for `hugepagectl run`. */
	else if (!is_active || check->settings.is_profile_alone)
		hp_check_ok(check, "preload", "left to 'hugepagectl run'");
	else
		hp_check_add(check, "preload",
			     "huge pages are asked for, but LD_PRELOAD lacks " PRELOAD_NAME,
			     SOURCE_SCRIPT,
			     "only openEuler's glibc reads these variables by itself");
}

static void check_inheritance(struct hp_check *check)
{
	const struct hp_settings *settings = &check->settings;
	const char *name = hp_variable_name(settings->libraries ? HP_VAR_LD_LIB : HP_VAR_ELF);

	if (settings->libraries && !hp_environment_get(check->envp, name))
		name = hp_variable_name(HP_VAR_LIB);
	/* Each process reads libhp.conf by itself. */
	if (settings->inherit || !(settings->libraries || settings->program) ||
	    !hp_environment_get(check->envp, name))
		hp_check_ok(check, "inheritance", "child processes get the same settings");
	else
		hp_check_add(
			check, "inheritance",
			cli_format("%s=1 does not reach child processes", name),
			"export HUGEPAGE_INHERIT=1",
			"it is removed before main(), so the workers of torchrun or of a wrapper script get nothing");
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

static void check_profile(struct hp_check *check)
{
	const char *path = cli_quote(check->settings.profile_path), *stale = NULL, *unchecked;
	const char *mistake = launch_try_profile(&check->settings);

	for (size_t i = 0; i < check->plan.nr_files && !stale; i++)
		stale = check->plan.files[i].is_stale ? check->plan.files[i].path : NULL;
	if (mistake)
		hp_check_add(check, "profile", mistake, "unset HUGEPAGE_PROFILE",
			     "nothing is remapped until it is unset or corrected");
	else if (stale)
		hp_check_add(check, "profile",
			     cli_format("%s is stale: it is of another build of %s", path, stale),
			     cli_format("hugepagectl profile -o %s -- COMMAND", path),
			     "all code of that file counts as hot, and may not fit the pool");
	else if ((unchecked = find_unchecked(&check->plan, check->settings.profile)))
		hp_check_ok(
			check, "profile",
			"only the hot pages of %s move; not known whether it is stale for %s, so name that file as the PROGRAM, or use run --report",
			path, unchecked);
	else
		hp_check_ok(check, "profile", "only the hot pages of %s move", path);
}

static void check_rule(struct hp_check *check, const struct hp_rule *rule)
{
	const char *value = hp_environment_get(check->envp, rule->variable);
	const char *state =
		cli_format("%s is %s", rule->variable, value ? cli_quote(value) : "unset");
	const char *wanted = rule->suggested ? cli_quote(rule->suggested) : NULL;
	const char *fix = wanted ? cli_format("export %s=%s", rule->variable, wanted) :
				   cli_format("unset %s", rule->variable);

	if (hp_rule_accepts(rule, value)) {
		hp_check_ok(check, "rule", "%s", state);
		return;
	}
	for (size_t i = 0; i < rule->nr_allowed; i++)
		if (!rule->suggested || strcmp(rule->suggested, rule->allowed[i]) != 0)
			wanted = cli_format("%s%s%s", wanted ?: "", wanted ? " or " : "",
					    cli_quote(rule->allowed[i]));
	hp_check_add(check, "rule", cli_format("%s, and should be %s", state, wanted), fix,
		     rule->reason ?: "the rules say so");
}

void hp_check_variables(struct hp_check *check)
{
	check_values(check);
	check_preload(check);
	check_inheritance(check);
	if (check->settings.profile_path)
		check_profile(check);
	for (size_t i = 0; i < check->rules->count; i++)
		check_rule(check, &check->rules->list[i]);
}
