#include <stdlib.h>
#include <string.h>

#include "hugepagectl/check/items/checks.h"
#include "hugepagectl/proc/environment.h"
#include "hugepagectl/spawn/locate.h"
#include "hugepagectl/util/cli.h"
#include "libhp/loader/linkmap.h"
#include "libhp/profile/profile.h"

static const char *meaningful_values(enum hp_variable variable)
{
	switch (variable) {
	case HP_VAR_BACKEND:
		return "a list from pool,thp,shm,copy";
	case HP_VAR_SEGMENTS:
		return "a list from code,rodata,data";
	case HP_VAR_DATA:
		return "pool or thp";
	case HP_VAR_BUDGET:
		return "reserved or all";
	case HP_VAR_COPIES:
		return "auto or always";
	case HP_VAR_ONLY:
	case HP_VAR_SKIP:
		return "patterns without braces";
	case HP_VAR_CACHE_MAX:
		return "a size such as 2G";
	default:
		return "0 or 1";
	}
}

static void check_values(struct hp_check *check)
{
	struct hp_checklist *list = &check->list;

	if (!check->settings.undefined)
		hp_checklist_ok(list, "variables", "none of libhp's has an undefined value");
	for (enum hp_variable variable = 0; variable < HP_NR_VARIABLES; variable++) {
		const char *name = hp_variable_name(variable);

		if (!(check->settings.undefined & 1U << variable))
			continue;
		hp_checklist_nok(list, "variables", "%s=%s is undefined", name,
				 hp_checklist_quote(list, hp_environment_get(check->envp, name)));
		hp_checklist_fix(list, "unset %s", name);
		hp_checklist_why(list, "it takes %s, and anything else %s",
				 meaningful_values(variable),
				 variable == HP_VAR_SKIP ? "skips every file" : "is ignored");
	}
}

static void check_preload(struct hp_check *check)
{
	const char *preload = hp_environment_get(check->envp, "LD_PRELOAD");
	bool is_loaded = preload && strstr(preload, PRELOAD_NAME);
	struct hp_checklist *list = &check->list;

	/* This process was started with the same list, so it shows what the loader makes of it. */
	if (is_loaded && !hp_linkmap_find_preload(PRELOAD_NAME)) {
		hp_checklist_nok(list, "preload",
				 "LD_PRELOAD names a " PRELOAD_NAME " that cannot be loaded here");
		hp_checklist_fix(
			list,
			"unset LD_PRELOAD; hugepagectl check --env-script hp.env; source hp.env");
		hp_checklist_why(
			list,
			"its path may be from another host, or from outside the container; 'hugepagectl run' corrects it by itself");
		return;
	}
	if (check->is_host_wide) {
		hp_checklist_ok(list, "preload", "LD_PRELOAD is not needed on this host");
		return;
	}
	/* A profile alone may be meant for `hugepagectl run`. */
	if (is_loaded == hp_settings_active(&check->settings) ||
	    (!is_loaded && check->settings.is_profile_alone)) {
		hp_checklist_ok(list, "preload",
				is_loaded ? "the runtime is preloaded and switched on" :
					    "left to 'hugepagectl run'");
		return;
	}
	if (is_loaded) {
		hp_checklist_nok(list, "preload", "the runtime is preloaded, but switched off");
		hp_checklist_fix(list, "export LD_HUGEPAGE_LIB=1 HUGEPAGE_INHERIT=1");
		hp_checklist_why(list, "it acts only on what a variable selects");
	} else {
		hp_checklist_nok(list, "preload",
				 "huge pages are asked for, but LD_PRELOAD lacks libhp-preload.so");
		hp_checklist_fix(list, "hugepagectl check --env-script hp.env; source hp.env");
		hp_checklist_why(list, "only openEuler's glibc reads these variables by itself");
	}
}

static void check_inheritance(struct hp_check *check)
{
	const struct hp_settings *settings = &check->settings;
	struct hp_checklist *list = &check->list;
	const char *name = hp_variable_name(settings->libraries ? HP_VAR_LD_LIB : HP_VAR_ELF);

	if (settings->libraries && !hp_environment_get(check->envp, name))
		name = hp_variable_name(HP_VAR_LIB);
	/* Each process reads libhp.conf by itself. */
	if (settings->inherit || !(settings->libraries || settings->program) ||
	    !hp_environment_get(check->envp, name)) {
		hp_checklist_ok(list, "inheritance", "child processes get the same settings");
		return;
	}
	hp_checklist_nok(list, "inheritance", "%s=1 does not reach child processes", name);
	hp_checklist_fix(list, "export HUGEPAGE_INHERIT=1");
	hp_checklist_why(
		list,
		"it is removed before main(), so the workers of torchrun or of a wrapper script get nothing");
}

void hp_check_variables(struct hp_check *check)
{
	check_values(check);
	check_preload(check);
	check_inheritance(check);
}

/* "0 or 1". The caller frees it. */
static char *list_values(struct hp_checklist *list, const struct hp_rule *rule)
{
	char *text = NULL;
	size_t len;
	FILE *out = open_memstream(&text, &len);

	if (!out)
		return NULL;
	if (rule->suggested)
		fputs(hp_checklist_quote(list, rule->suggested), out);
	for (size_t i = 0; i < rule->nr_allowed; i++)
		if (!rule->suggested || strcmp(rule->suggested, rule->allowed[i]) != 0)
			fprintf(out, "%s%s", i || rule->suggested ? " or " : "",
				hp_checklist_quote(list, rule->allowed[i]));
	fclose(out);
	return text;
}

static void add_broken_rule(struct hp_checklist *list, const struct hp_rule *rule,
			    const char *value)
{
	char *values = cli_must(list_values(list, rule));

	hp_checklist_nok(list, "rule", "%s is %s, and should be %s", rule->variable,
			 value ? hp_checklist_quote(list, value) : "unset", values);
	if (rule->suggested)
		hp_checklist_fix(list, "export %s=%s", rule->variable,
				 hp_checklist_quote(list, rule->suggested));
	else
		hp_checklist_fix(list, "unset %s", rule->variable);
	hp_checklist_why(list, "%s", rule->reason ? rule->reason : "the rules say so");
	free(values);
}

void hp_check_rules(struct hp_check *check, const struct hp_rules *rules)
{
	struct hp_checklist *list = &check->list;

	for (size_t i = 0; i < rules->count; i++) {
		const struct hp_rule *rule = &rules->list[i];
		const char *value = hp_environment_get(check->envp, rule->variable);

		if (hp_rule_accepts(rule, value))
			hp_checklist_ok(list, "rule", "%s is %s", rule->variable,
					value ? hp_checklist_quote(list, value) : "unset");
		else
			add_broken_rule(list, rule, value);
	}
}
