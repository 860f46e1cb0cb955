#include "hugepagectl/check/input/rules.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <stdlib.h>
#include <string.h>

#define FORMAT_VERSION "1"
/* inih, as distributions build it, silently cuts lines at 199 bytes and section names at 49. */
#define MAX_LINE 196
#define MAX_NAME 49
#define BLANKS " \t"
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

struct parser {
	char *unread;
	char *text; /* of the current line, whole */
	long line;
	long section_line; /* of a section that has had no key yet, or 0 */
	struct hp_rules *rules;
	struct hp_input_error *error;
	int err;
};

#define fail(parser, ...) hp_input_fail((parser)->error, (parser)->line, __VA_ARGS__)

static int out_of_memory(struct parser *parser)
{
	hp_input_explain(parser->error, parser->line, "out of memory");
	return -ENOMEM;
}

/* Also drops the no-break and ideographic spaces that come with pasted text. */
static char *trim(char *text)
{
	static const char *const spaces[] = { " ", "\t", "\f", "\v", "\u00a0", "\u3000", NULL };
	const char *const *space = spaces;

	while (*space) {
		size_t len = strlen(text), width = strlen(*space);

		if (!strncmp(text, *space, width)) {
			text += width;
			space = spaces;
		} else if (len >= width && !strcmp(text + len - width, *space)) {
			text[len - width] = '\0';
			space = spaces;
		} else {
			space++;
		}
	}
	return text;
}

static bool is_comment(const char *text)
{
	return !*text || *text == '#' || *text == ';';
}

/* Cuts the next value off *@text, up to one of @separators; *@text is NULL after the last. */
static int take_value(struct parser *parser, char **text, const char *separators, char **value)
{
	char *start = trim(*text), *end;

	if (*start == '"' || *start == '\'') {
		end = strchr(start + 1, *start);
		if (!end)
			return fail(parser, "the quote is not closed (' ;' starts a comment)");
		*end++ = '\0';
		*value = start + 1;
		end += strspn(end, BLANKS);
		if (!is_comment(end) && !strchr(separators, *end))
			return fail(parser, "'%s' follows the closing quote", end);
		*text = is_comment(end) ? NULL : end + 1;
		return 0;
	}
	for (end = start; *end && !strchr(separators, *end); end++)
		if (*end == '#' && (end == start || isblank((unsigned char)end[-1])))
			break;
	*text = is_comment(end) ? NULL : end + 1;
	*end = '\0';
	*value = trim(start);
	return **value ? 0 : fail(parser, "a value is missing; write an empty one as \"\"");
}

/* As in "0, 1": more likely a list from somebody who quotes everything than one value. */
static bool is_quoted_list(const char *text)
{
	return (*text == '"' || *text == '\'') && strstr(text, ", ") &&
	       strchr(text + 1, *text) == text + strlen(text) - 1;
}

static int add_allowed(struct parser *parser, struct hp_rule *rule, char *list)
{
	if (is_quoted_list(list))
		return fail(
			parser,
			"%s is ambiguous; drop the quotes for a list, or add a comma after them for one value",
			list);
	do {
		char **allowed, *value;
		int err = take_value(parser, &list, ",", &value);

		if (err)
			return err;
		allowed = reallocarray(rule->allowed, rule->nr_allowed + 1, sizeof(*allowed));
		if (!allowed)
			return out_of_memory(parser);
		rule->allowed = allowed;
		allowed[rule->nr_allowed] = strdup(value);
		if (!allowed[rule->nr_allowed++])
			return out_of_memory(parser);
	} while (list && !is_comment(trim(list)));
	return 0;
}

static int set_suggested(struct parser *parser, struct hp_rule *rule, char *text)
{
	char *value;
	int err = take_value(parser, &text, "", &value);

	if (err)
		return err;
	if (rule->suggested)
		return fail(parser, "%s has a suggested value already; list others under 'allowed'",
			    rule->variable);
	rule->suggested = strdup(value);
	return rule->suggested ? 0 : out_of_memory(parser);
}

static int add_reason(struct parser *parser, struct hp_rule *rule, char *text)
{
	size_t len = strlen(text);
	char *joined;

	if (len >= 2 && *text == '"' && strchr(text + 1, '"') == text + len - 1) {
		text[len - 1] = '\0';
		text++;
	}
	if (!*text)
		return 0;
	if (asprintf(&joined, "%s%s%s", rule->reason ? rule->reason : "", rule->reason ? " " : "",
		     text) < 0)
		return out_of_memory(parser);
	free(rule->reason);
	rule->reason = joined;
	return 0;
}

static int start_rule(struct parser *parser, const char *variable)
{
	struct hp_rules *rules = parser->rules;
	long line = parser->section_line;
	struct hp_rule *list;

	parser->section_line = 0;
	if (!*variable || isdigit((unsigned char)*variable) ||
	    variable[strspn(variable, NAME_CHARACTERS)])
		return hp_input_fail(parser->error, line,
				     "'%s' is not a variable's name, and sections do not nest",
				     variable);
	for (size_t i = 0; i < rules->count; i++)
		if (!strcmp(rules->list[i].variable, variable))
			return hp_input_fail(parser->error, line,
					     "%s has a rule already, on line %ld; keep one",
					     variable, rules->list[i].line);
	list = reallocarray(rules->list, rules->count + 1, sizeof(*list));
	if (!list)
		return out_of_memory(parser);
	rules->list = list;
	list[rules->count] = (struct hp_rule){ .variable = strdup(variable), .line = line };
	return list[rules->count++].variable ? 0 : out_of_memory(parser);
}

static int end_rule(struct parser *parser)
{
	const struct hp_rules *rules = parser->rules;
	const struct hp_rule *last = rules->count ? &rules->list[rules->count - 1] : NULL;
	long line = parser->section_line;

	if (last && !last->suggested && !last->nr_allowed)
		line = last->line;
	if (!line)
		return 0;
	return hp_input_fail(parser->error, line, "the rule has neither 'suggested' nor 'allowed'");
}

static int check_version(struct parser *parser, const char *key, char *text)
{
	char *version;
	int err;

	if (strcasecmp(key, "version") != 0)
		return fail(parser, "'%s' is in no rule; a rule starts with [VARIABLE]", key);
	err = take_value(parser, &text, "", &version);
	if (err || !strcmp(version, FORMAT_VERSION))
		return err;
	return fail(parser, "version %s is unknown; this release reads version " FORMAT_VERSION,
		    version);
}

static int apply_key(struct parser *parser, const char *section, const char *key, char *text)
{
	int err = parser->section_line ? start_rule(parser, section) : 0;
	bool is_cut = strlen(parser->text) > MAX_LINE;
	struct hp_rule *rule;

	if (err)
		return err;
	if (!parser->rules->count)
		return check_version(parser, key, text);
	rule = &parser->rules->list[parser->rules->count - 1];
	if (is_cut && strcasecmp(key, "reason") != 0)
		return fail(parser, "longer than the limit of %d bytes; 'allowed' may be repeated",
			    MAX_LINE);
	if (!strcasecmp(key, "suggested"))
		return set_suggested(parser, rule, text);
	if (!strcasecmp(key, "allowed"))
		return add_allowed(parser, rule, text);
	if (!strcasecmp(key, "reason"))
		return add_reason(parser, rule,
				  is_cut ? trim(strpbrk(parser->text, "=:") + 1) : text);
	return fail(parser, "'%s' is not a key; a rule has suggested, allowed and reason", key);
}

/* inih's handler. It never fails, so that what inih returns is about syntax alone. */
static int handle_key(void *user, const char *section, const char *key, const char *value)
{
	char copies[3][MAX_LINE + 1];
	struct parser *parser = user;

	snprintf(copies[0], sizeof(copies[0]), "%s", section);
	snprintf(copies[1], sizeof(copies[1]), "%s", key);
	snprintf(copies[2], sizeof(copies[2]), "%s", value);
	parser->err = apply_key(parser, trim(copies[0]), trim(copies[1]), trim(copies[2]));
	return 1;
}

/* Catches what inih passes over: a section without keys, a cut name, text after the bracket. */
static int note_section(struct parser *parser, char *line)
{
	char *bracket = strchr(line, ']');
	int err = end_rule(parser);

	parser->section_line = parser->line;
	if (err || !bracket)
		return err;
	if (bracket - line - 1 > MAX_NAME)
		return fail(parser, "the name is longer than the limit of %d bytes", MAX_NAME);
	if (!is_comment(trim(bracket + 1)))
		return fail(
			parser,
			"text follows ']'; keys go on their own lines, and sections do not nest");
	return 0;
}

/* inih's reader. It trims each line, since inih takes an indented one to continue the last key. */
static char *read_line(char *buffer, int size, void *user)
{
	struct parser *parser = user;
	char *line;

	if (parser->err || !parser->unread)
		return NULL;
	line = trim(strsep(&parser->unread, "\n"));
	parser->text = line;
	parser->line++;
	if (is_comment(line))
		*line = '\0';
	else if (*line == '[')
		parser->err = note_section(parser, line);
	snprintf(buffer, size, "%.*s\n", MAX_LINE, line);
	return parser->err ? NULL : buffer;
}

static int parse(char *text, struct hp_rules *rules, struct hp_input_error *error)
{
	struct parser parser = { .unread = text, .rules = rules, .error = error };
	int bad_line = ini_parse_stream(read_line, &parser, handle_key, &parser);

	if (bad_line)
		return hp_input_fail(error, bad_line,
				     "expected [VARIABLE], key = value, or a comment");
	if (parser.err)
		return parser.err;
	if (!rules->count && !parser.section_line)
		return hp_input_fail(error, 0, "holds no rule; a rule starts with [VARIABLE]");
	return end_rule(&parser);
}

int hp_rules_read(FILE *file, struct hp_rules *rules, struct hp_input_error *error)
{
	char *text = hp_input_read(file, HP_RULES_MAX_SIZE, error);
	int err;

	*rules = (struct hp_rules){ 0 };
	if (!text)
		return -EINVAL;
	err = parse(text, rules, error);
	free(text);
	if (err)
		hp_rules_free(rules);
	return err;
}

void hp_rules_free(struct hp_rules *rules)
{
	for (size_t i = 0; i < rules->count; i++) {
		struct hp_rule *rule = &rules->list[i];

		for (size_t j = 0; j < rule->nr_allowed; j++)
			free(rule->allowed[j]);
		free(rule->allowed);
		free(rule->variable);
		free(rule->suggested);
		free(rule->reason);
	}
	free(rules->list);
	*rules = (struct hp_rules){ 0 };
}

bool hp_rule_accepts(const struct hp_rule *rule, const char *value)
{
	if (!value)
		return !rule->suggested;
	for (size_t i = 0; i < rule->nr_allowed; i++)
		if (!strcmp(value, rule->allowed[i]))
			return true;
	return rule->suggested && !strcmp(value, rule->suggested);
}
