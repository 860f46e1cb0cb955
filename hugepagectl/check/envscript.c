#include "hugepagectl/check/envscript.h"

#include "hugepagectl/proc/environment.h"
#include "hugepagectl/spawn/launch.h"
#include "hugepagectl/util/cli.h"

/* Only names go through eval; values are expanded by it, and never parsed. */
static const char opening[] =
	"# Written by 'hugepagectl check --env-script', for bash, zsh and other POSIX shells.\n"
	"#   source FILE      applies the recommended environment\n"
	"#   source FILE 0    restores the earlier one\n"
	"\n"
	"# Remembers how a variable was, the first time only.\n"
	"_hp_save() {\n"
	"\teval \"_hp_state=\\${_hp_state_$1-} _hp_set=\\${$1+set} _hp_value=\\${$1-}\"\n"
	"\tif [ -n \"$_hp_state\" ]; then\n"
	"\t\treturn 0\n"
	"\telif [ -z \"$_hp_set\" ]; then\n"
	"\t\t_hp_state='unset'\n"
	"\t# A preloaded runtime would hide its variables from printenv.\n"
	"\telif ([ \"$1\" = LD_PRELOAD ] || unset LD_PRELOAD; command -p printenv \"$1\" >/dev/null); then\n"
	"\t\t_hp_state='exported'\n"
	"\telse\n"
	"\t\t_hp_state='unexported'\n"
	"\tfi\n"
	"\teval \"_hp_state_$1=\\$_hp_state _hp_value_$1=\\$_hp_value\"\n"
	"\t_hp_saved=\"${_hp_saved-} $1\"\n"
	"}\n"
	"\n"
	"_hp_restore() {\n"
	"\tfor _hp_name; do\n"
	"\t\teval \"_hp_state=\\$_hp_state_$_hp_name _hp_value=\\$_hp_value_$_hp_name\"\n"
	"\t\tunset \"$_hp_name\" \"_hp_state_$_hp_name\" \"_hp_value_$_hp_name\"\n"
	"\t\tcase $_hp_state in\n"
	"\t\texported) export \"$_hp_name=$_hp_value\" ;;\n"
	"\t\tunexported) eval \"$_hp_name=\\$_hp_value\" ;;\n"
	"\t\tesac\n"
	"\tdone\n"
	"\tunset _hp_saved\n"
	"}\n"
	"\n"
	"# _hp_change HOW NAME VALUE\n"
	"_hp_change() {\n"
	"\t_hp_save \"$2\"\n"
	"\teval \"_hp_value=\\${$2-}\"\n"
	"\tcase $1:$_hp_value: in\n"
	"\tunset:*) unset \"$2\" ;;\n"
	"\tset:*) export \"$2=$3\" ;;\n"
	"\t*:\"$3\":*) export \"$2=$_hp_value\" ;;\n"
	"\tappend:*) export \"$2=${_hp_value:+$_hp_value:}$3\" ;;\n"
	"\tesac\n"
	"}\n"
	"\n"
	"# Sourced without an argument, a file sees its caller's $1; bash then has the file in BASH_ARGV.\n"
	"if [ \"${1-}\" = 0 ] && [ \"${BASH_ARGV-none}\" != \"${BASH_SOURCE-}\" ]; then\n"
	"\teval \"_hp_restore ${_hp_saved-}\"\n"
	"else\n";

static const char closing[] = "fi\n"
			      "unset _hp_name _hp_set _hp_state _hp_value\n"
			      "unset -f _hp_change _hp_restore _hp_save\n";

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

/* @name must be a shell identifier; @value may hold anything. */
static void add(const char **changes, const char *how, const char *name, const char *value)
{
	*changes = cli_format("%s\t_hp_change %s %s %s\n", *changes, how, name, cli_quote(value));
}

int envscript_write(const char *path, const struct inspection *inspection)
{
	const char *changes = "";

	if (rehearse_run(inspection->envp))
		return EXIT_ERROR;
	for (enum hp_variable variable = 0; variable < HP_NR_VARIABLES; variable++) {
		const char *name = hp_variable_name(variable), *value = getenv(name);

		if (value || hp_environment_get(inspection->envp, name))
			add(&changes, value ? "set" : "unset", name, value ?: "");
	}
	/* The user's own preloads come first, as sanitizers insist. */
	add(&changes, "append", "LD_PRELOAD", getenv("LD_PRELOAD"));
	for (size_t i = 0; i < inspection->rules.count; i++) {
		const struct hp_rule *rule = &inspection->rules.list[i];

		if (rule->suggested)
			add(&changes, "set", rule->variable, rule->suggested);
		else if (!hp_rule_accepts(rule,
					  hp_environment_get(inspection->envp, rule->variable)))
			add(&changes, "unset", rule->variable, "");
	}
	return output_write(path, cli_format("%s%s%s", opening, changes, closing));
}
