#include "hugepagectl/check/input/rules.h"

#include <ctype.h>
#include <ini.h>
#include <string.h>

#include "hugepagectl/util/input.h"

#define MAX_SIZE (64 << 10)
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
	struct hp_rules *rules;
	const char *mistake; /* the first one, which is on that line */
};

/* Notes a mistake, and evaluates to false. */
#define fail(parser, ...) ((parser)->mistake = cli_format(__VA_ARGS__), false)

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
static bool take_value(struct parser *parser, char **text, const char *separators, char **value)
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
		return true;
	}
	for (end = start; *end && !strchr(separators, *end); end++)
		if (*end == '#' && (end == start || isblank((unsigned char)end[-1])))
			break;
	*text = is_comment(end) ? NULL : end + 1;
	*end = '\0';
	*value = trim(start);
	return **value || fail(parser, "a value is missing; write an empty one as \"\"");
}

/* As in "0, 1": more likely a list from somebody who quotes everything than one value. */
static bool is_quoted_list(const char *text)
{
	return (*text == '"' || *text == '\'') && strstr(text, ", ") &&
	       strchr(text + 1, *text) == text + strlen(text) - 1;
}

static bool add_allowed(struct parser *parser, struct hp_rule *rule, char *list)
{
	char *value;

	if (is_quoted_list(list))
		return fail(
			parser,
			"%s is ambiguous; drop the quotes for a list, or add a comma after them for one value",
			list);
	do {
		if (!take_value(parser, &list, ",", &value))
			return false;
		*cli_append(rule->allowed, rule->nr_allowed) = value;
	} while (list && !is_comment(trim(list)));
	return true;
}

static bool set_suggested(struct parser *parser, struct hp_rule *rule, char *text)
{
	if (rule->suggested)
		return fail(parser, "%s has a suggested value already; list others under 'allowed'",
			    rule->variable);
	return take_value(parser, &text, "", (char **)&rule->suggested);
}

static bool add_reason(struct hp_rule *rule, char *text)
{
	size_t len = strlen(text);

	if (len >= 2 && *text == '"' && strchr(text + 1, '"') == text + len - 1) {
		text[len - 1] = '\0';
		text++;
	}
	if (*text)
		rule->reason = rule->reason ? cli_format("%s %s", rule->reason, text) : text;
	return true;
}

static struct hp_rule *last_rule(const struct parser *parser)
{
	return parser->rules->count ? &parser->rules->list[parser->rules->count - 1] : NULL;
}

static bool end_rule(struct parser *parser)
{
	const struct hp_rule *rule = last_rule(parser);

	if (!rule || rule->suggested || rule->nr_allowed)
		return true;
	parser->line = rule->line;
	return fail(parser, "the rule has neither 'suggested' nor 'allowed'");
}

/* inih would not tell of a section without keys, a cut name, or text after the bracket. */
static bool start_rule(struct parser *parser, char *name)
{
	struct hp_rules *rules = parser->rules;
	char *rest = name;

	strsep(&rest, "]");
	if (!rest || !end_rule(parser))
		return false;
	if (strlen(name) > MAX_NAME)
		return fail(parser, "the name is longer than the limit of %d bytes", MAX_NAME);
	if (!is_comment(trim(rest)))
		return fail(
			parser,
			"text follows ']'; keys go on their own lines, and sections do not nest");
	name = trim(name);
	if (!*name || isdigit((unsigned char)*name) || name[strspn(name, NAME_CHARACTERS)])
		return fail(parser, "'%s' is not a variable's name, and sections do not nest",
			    name);
	for (size_t i = 0; i < rules->count; i++)
		if (!strcmp(rules->list[i].variable, name))
			return fail(parser, "%s has a rule already, on line %ld; keep one", name,
				    rules->list[i].line);
	*cli_append(rules->list, rules->count) = (struct hp_rule){ name, .line = parser->line };
	return true;
}

static bool apply_key(struct parser *parser, const char *key, char *text)
{
	bool is_cut = strlen(parser->text) > MAX_LINE;
	struct hp_rule *rule = last_rule(parser);
	char *version;

	if (!rule && strcasecmp(key, "version") != 0)
		return fail(parser, "'%s' is in no rule; a rule starts with [VARIABLE]", key);
	if (!rule)
		return take_value(parser, &text, "", &version) &&
		       (!strcmp(version, FORMAT_VERSION) ||
			fail(parser,
			     "version %s is unknown; this release reads version " FORMAT_VERSION,
			     version));
	if (!strcasecmp(key, "reason"))
		return add_reason(rule, is_cut ? trim(strpbrk(parser->text, "=:") + 1) : text);
	if (is_cut)
		return fail(parser, "longer than the limit of %d bytes; 'allowed' may be repeated",
			    MAX_LINE);
	if (!strcasecmp(key, "suggested"))
		return set_suggested(parser, rule, text);
	if (!strcasecmp(key, "allowed"))
		return add_allowed(parser, rule, text);
	return fail(parser, "'%s' is not a key; a rule has suggested, allowed and reason", key);
}

/* inih's handler. It never fails, so that what inih returns is about syntax alone. */
static int handle_key(void *parser, const char *section, const char *key, const char *value)
{
	(void)section;
	apply_key(parser, trim(cli_keep(strdup(key))), trim(cli_keep(strdup(value))));
	return 1;
}

/* inih's reader. It trims each line, since inih takes an indented one to continue the last key. */
static char *read_line(char *buffer, int size, void *user)
{
	struct parser *parser = user;
	char *line;

	if (parser->mistake || !parser->unread)
		return NULL;
	line = parser->text = trim(strsep(&parser->unread, "\n"));
	parser->line++;
	snprintf(buffer, size, "%.*s\n", MAX_LINE, is_comment(line) ? "" : line);
	if (*line == '[')
		start_rule(parser, line + 1);
	return parser->mistake ? NULL : buffer;
}

int hp_rules_read(const char *path, struct hp_rules *rules)
{
	struct parser parser = { .unread = hp_input_read(path, MAX_SIZE), .rules = rules };
	long bad_line;

	*rules = (struct hp_rules){ 0 };
	if (!parser.unread)
		return EXIT_ERROR;
	bad_line = ini_parse_stream(read_line, &parser, handle_key, &parser);
	if (bad_line)
		return hp_input_error(path, bad_line,
				      "expected [VARIABLE], key = value, or a comment");
	if (parser.mistake || !end_rule(&parser))
		return hp_input_error(path, parser.line, "%s", parser.mistake);
	return rules->count ? 0 :
			      cli_error("%s: holds no rule; a rule starts with [VARIABLE]", path);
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
