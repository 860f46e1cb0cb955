#include "hugepagectl/check/envscript.h"

#include <errno.h>
#include <stdlib.h>

#include "hugepagectl/util/shell.h"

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

void hp_envscript_begin(FILE *out)
{
	fputs(opening, out);
}

int hp_envscript_add(FILE *out, enum hp_change change, const char *name, const char *value)
{
	static const char *const verbs[] = {
		[HP_CHANGE_SET] = "set", [HP_CHANGE_UNSET] = "unset", [HP_CHANGE_APPEND] = "append"
	};
	char *word = hp_shell_quote(value);

	if (!word)
		return -ENOMEM;
	fprintf(out, "\t_hp_change %s %s %s\n", verbs[change], name, word);
	free(word);
	return 0;
}

void hp_envscript_end(FILE *out)
{
	fputs(closing, out);
}
