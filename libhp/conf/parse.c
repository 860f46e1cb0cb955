/* The text of libhp.conf, line by line. */
#include <string.h>

#include "libhp/base/string.h"
#include "libhp/conf/conf.h"
#include "libhp/settings/glob.h"

struct parser {
	struct hp_conf_entry entry;
	hp_conf_visit_fn *visit;
	void *context;
};

static char *skip_blanks(char *text)
{
	while (*text == ' ')
		text++;
	return text;
}

/* Ends the string at @end, and takes the blanks off both sides. */
static char *trim(char *start, char *end)
{
	while (end > start && end[-1] == ' ')
		end--;
	*end = '\0';
	return skip_blanks(start);
}

static bool is_comment_or_end(const char *text)
{
	return !*text || *text == '#' || *text == ';';
}

/* A comment starts only after a blank, since a file name may have a '#' or a ';'. */
static char *find_comment(char *text)
{
	while (*text && !(*text == ' ' && is_comment_or_end(text + 1)))
		text++;
	return text;
}

/* A pattern may have brackets of its own, so the last one ends the section's name. */
static const char *parse_section(struct parser *parser, char *line)
{
	size_t len = strlen(trim(line, find_comment(line)));

	if (line[len - 1] != ']')
		return "a section's line must end with ']'";
	parser->entry.section = trim(line + 1, line + len - 1);
	if (!hp_glob_is_valid(parser->entry.section))
		return "patterns have no braces; write each name in full";
	return *parser->entry.section ? NULL : "a section needs a pattern, as in [postgres]";
}

static enum hp_variable variable_named(const char *name)
{
	enum hp_variable variable = 0;

	while (variable < HP_NR_VARIABLES && strcmp(name, hp_variable_name(variable)) != 0)
		variable++;
	return variable;
}

/* NULL when a quote is not closed, or text follows it. */
static char *take_value(char *text)
{
	char *start = skip_blanks(text), *end;

	if (*start != '"' && *start != '\'')
		return trim(text, find_comment(text));
	end = strchrnul(start + 1, *start);
	if (!*end || !is_comment_or_end(skip_blanks(end + 1)))
		return NULL;
	*end = '\0';
	return start + 1;
}

static const char *check_value(enum hp_variable variable, const char *value)
{
	struct hp_settings scratch = { 0 };
	bool is_path = variable == HP_VAR_CACHE || variable == HP_VAR_PROFILE ||
		       (variable == HP_VAR_LOG && strcmp(value, "stderr") != 0);

	if (is_path && *value && *value != '/')
		return "the path must start with '/'";
	return hp_settings_set(&scratch, variable, value) ?
		       NULL :
		       "this variable does not take that value";
}

static const char *parse_assignment(struct parser *parser, char *line)
{
	struct hp_conf_entry *entry = &parser->entry;
	char *equals = strchrnul(line, '='), *value;
	const char *mistake;

	if (!*equals)
		return "this is neither NAME=value nor [program]";
	if (hp_string_starts(line, "export "))
		line += strlen("export ");
	entry->variable = variable_named(trim(line, equals));
	if (entry->variable == HP_NR_VARIABLES)
		return "libhp has no variable of this name";
	value = take_value(equals + 1);
	if (!value)
		return "quotes must enclose the whole value";
	entry->value = value;
	mistake = check_value(entry->variable, value);
	if (!mistake && parser->visit)
		parser->visit(entry, parser->context);
	return mistake;
}

static const char *parse_line(char *line, void *parser)
{
	line = trim(line, line + strlen(line));
	if (is_comment_or_end(line))
		return NULL;
	return *line == '[' ? parse_section(parser, line) : parse_assignment(parser, line);
}

bool hp_conf_parse(struct hp_conf *conf, hp_conf_visit_fn *visit, void *context,
		   struct hp_text_error *error)
{
	struct parser parser = { .visit = visit, .context = context };

	return hp_text_parse(conf->text, conf->len, parse_line, &parser, error);
}
