#include "hugepagectl/check/compare/gather.h"

#include <string.h>
#include <time.h>

#include "hugepagectl/check/dump/dump.h"
#include "hugepagectl/util/input.h"
#include "hugepagectl/util/map.h"
#include "libhp/format/format.h"

#define MAX_SIZE ((size_t)256 << 20)
#define MAX_DEPTH 16
#define MAX_STRAYS_SHOWN 10
#define DIGITS "0123456789"
#define HOST_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ._-@"
#define MIXED_REMEDY "if a launcher mixed the lines, label them: mpirun --tag-output, srun -l"

/* A dump whose closing brace is still to come. It tracks just enough of JSON to find that. */
struct partial {
	long line; /* of its start; 0 while there is no such dump */
	int depth;
	bool in_string, after_backslash;
	char *text;
	size_t len;
};

enum label_state {
	LABEL_NEW,
	LABEL_HAS_STRAY,
	LABEL_HAS_DUMP
};

struct gatherer {
	struct partial *partials; /* one for each label */
	size_t nr_partials;
	struct map indexes; /* of those */
	struct map states;  /* an enum label_state for each label */
	const char *name;
	json_t *dumps;
	size_t nr_strays, nr_failed; /* lines that belong to no dump; labels with nothing else */
	long line;
};

static struct partial *partial_of(struct gatherer *gatherer, const char *label)
{
	size_t index = map_index(&gatherer->indexes, "%s", label);

	if (index >= gatherer->nr_partials)
		*cli_append(gatherer->partials, gatherer->nr_partials) = (struct partial){ 0 };
	return &gatherer->partials[index];
}

/* Returns the line of the first one that is still open, or 0. */
static long free_partials(struct gatherer *gatherer)
{
	long first = 0;

	for (size_t i = 0; i < gatherer->nr_partials; i++) {
		const struct partial *partial = &gatherer->partials[i];

		if (partial->line && (!first || partial->line < first))
			first = partial->line;
		free(partial->text);
	}
	free(gatherer->partials);
	map_free(&gatherer->indexes);
	return first;
}

/* Open MPI has one label for each stream of a host. Without a label, a line may be any host's. */
static void note_label(struct gatherer *gatherer, const char *label, enum label_state state)
{
	size_t *old = map_at(&gatherer->states, "%.*s", (int)strcspn(label, "<"), label);

	if (state <= *old || (!*label && state == LABEL_HAS_DUMP))
		return;
	gatherer->nr_failed += state == LABEL_HAS_STRAY;
	gatherer->nr_failed -= *old == LABEL_HAS_STRAY;
	*old = state;
}

static int close_partial(struct gatherer *gatherer, const char *label, struct partial *partial)
{
	json_error_t syntax;
	json_t *dump = json_loadb(partial->text, partial->len, JSON_REJECT_DUPLICATES, &syntax);
	const char *mistake =
		dump ? hp_dump_validate(dump) :
		       cli_format("the dump that starts here is damaged (%s); " MIXED_REMEDY,
				  syntax.text);

	json_array_append_new(gatherer->dumps, dump);
	if (mistake)
		return hp_input_error(gatherer->name, partial->line, "%s", mistake);
	cli_json_set(dump, "source", hp_json_name(*label ? label : gatherer->name));
	note_label(gatherer, label, LABEL_HAS_DUMP);
	free(partial->text);
	*partial = (struct partial){ 0 };
	return 0;
}

/* Adds @text up to the closing brace, or to the first level that is too deep. Returns the rest. */
static const char *add_text(struct partial *partial, const char *text)
{
	const char *end = text;

	while (*end) {
		char character = *end++;

		if (partial->after_backslash)
			partial->after_backslash = false;
		else if (character == '"')
			partial->in_string = !partial->in_string;
		else if (partial->in_string)
			partial->after_backslash = character == '\\';
		else if (character == '{' || character == '[')
			partial->depth++;
		else if (character == '}' || character == ']')
			partial->depth--;
		if (!partial->depth || partial->depth > MAX_DEPTH)
			break;
	}
	partial->text = cli_must(realloc(partial->text, partial->len + (end - text)));
	memcpy(partial->text + partial->len, text, end - text);
	partial->len += end - text;
	return end;
}

/* The first brace that opens a JSON object. What precedes it is a prefix of an unknown kind. */
static const char *find_start(const char *text)
{
	for (text = strchr(text, '{'); text; text = strchr(text + 1, '{')) {
		char next = text[1 + strspn(text + 1, " \t")];

		if (!next || next == '"')
			break;
	}
	return text;
}

/* Blank text is not worth a mention, nor are the brackets and commas of a JSON array of dumps. */
static void note_stray(struct gatherer *gatherer, const char *label, const char *text)
{
	if (!text[strspn(text, " \t[],")])
		return;
	note_label(gatherer, label, LABEL_HAS_STRAY);
	/* Such a line is often all that a failed host leaves, so it is shown. */
	if (gatherer->nr_strays++ < MAX_STRAYS_SHOWN)
		cli_warn("%s:%ld: not part of a dump: %s%s%.100s", gatherer->name, gatherer->line,
			 label, *label ? ": " : "", text);
}

static int take_piece(struct gatherer *gatherer, const char *label, const char *text)
{
	struct partial *partial = partial_of(gatherer, label);
	int err = 0;

	while (*text && !err) {
		const char *start = partial->line ? text : find_start(text);

		if (!start) {
			note_stray(gatherer, label, text);
			break;
		}
		if (!partial->line)
			partial->line = gatherer->line;
		text = add_text(partial, start);
		if (partial->depth > MAX_DEPTH)
			return hp_input_error(gatherer->name, gatherer->line,
					      "nested deeper than the limit of %d; " MIXED_REMEDY,
					      MAX_DEPTH);
		if (!partial->depth)
			err = close_partial(gatherer, label, partial);
	}
	return err;
}

/* Open MPI's "[1,0]<stdout>:". It tags each block that it forwards, even inside a line. */
static char *find_tag(char *text, size_t *len)
{
	for (char *start = strchr(text, '['); start; start = strchr(start + 1, '[')) {
		char *end = start + 1 + strcspn(start + 1, "[]");

		*len = end - start + strlen("]<stdout>:");
		if (!strncmp(end, "]<stdout>:", strlen("]<stdout>:")) ||
		    !strncmp(end, "]<stderr>:", strlen("]<stderr>:")))
			return start;
	}
	return NULL;
}

/* With --timestamp-output, a date stands before each tag. */
static void cut_time_stamp(char *text)
{
	const size_t width = strlen("Thu Jan  1 00:00:00 1970"), len = strlen(text);
	struct tm unused = { 0 };

	if (len >= width && strptime(text + len - width, "%a %b %d %T %Y", &unused) == text + len)
		text[len - width] = '\0';
}

/* Moves srun's "0: ", pdsh's "host: " or MPICH's "[0] " from @line to @label. Returns the rest. */
static char *take_prefix(char *line, char *label, size_t size)
{
	char *start = line + strspn(line, " "), *end;
	bool is_bracketed = *start == '[';

	end = is_bracketed ? start + 1 + strspn(start + 1, DIGITS) :
			     start + strspn(start, HOST_CHARACTERS);
	*label = '\0';
	if (end == start + is_bracketed || *end != (is_bracketed ? ']' : ':') ||
	    (end[1] && end[1] != ' '))
		return line;
	snprintf(label, size, "%.*s", (int)(end - start + is_bracketed), start);
	return end + (end[1] ? 2 : 1);
}

static int take_line(struct gatherer *gatherer, char *line)
{
	char label[320], *tag;
	size_t len;

	line = take_prefix(line, label, sizeof(label));
	while ((tag = find_tag(line, &len))) {
		int err;

		*tag = '\0';
		cut_time_stamp(line);
		err = take_piece(gatherer, label, line);
		if (err)
			return err;
		snprintf(label, sizeof(label), "[%.*s", (int)len - 2, tag + 1);
		line = tag + len;
	}
	return take_piece(gatherer, label, line);
}

int hp_gather(const char *path, json_t *dumps, bool *is_complete)
{
	struct gatherer gatherer = { .name = path ?: "stdin", .dumps = dumps };
	char *unread = hp_input_read(path, MAX_SIZE);
	size_t nr_before = json_array_size(dumps);
	int status = unread ? 0 : EXIT_ERROR;
	long first_open;

	while (unread && !status) {
		gatherer.line++;
		status = take_line(&gatherer, strsep(&unread, "\n"));
	}
	first_open = free_partials(&gatherer);
	map_free(&gatherer.states);
	if (gatherer.nr_strays > MAX_STRAYS_SHOWN)
		cli_warn("%s: and %zu more such lines", gatherer.name,
			 gatherer.nr_strays - MAX_STRAYS_SHOWN);
	*is_complete &= !gatherer.nr_failed;
	if (!status && first_open)
		return hp_input_error(gatherer.name, first_open,
				      "the dump that starts here is cut short; " MIXED_REMEDY);
	if (!status && json_array_size(dumps) == nr_before)
		return cli_error("%s: holds no dump; make one with 'hugepagectl dump'",
				 gatherer.name);
	return status;
}
