#include "hugepagectl/check/items/checklist.h"

#include <stdlib.h>

#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/shell.h"

struct hp_quoted_word {
	struct hp_quoted_word *next;
	char *text;
};

static struct hp_check_item *add_item(struct hp_checklist *list, const char *name, bool is_ok)
{
	if (list->count == list->capacity) {
		list->capacity = 2 * list->capacity + 1;
		list->items =
			cli_must(reallocarray(list->items, list->capacity, sizeof(*list->items)));
	}
	list->items[list->count] = (struct hp_check_item){ .name = name, .is_ok = is_ok };
	list->nr_findings += !is_ok;
	return &list->items[list->count++];
}

void hp_checklist_ok(struct hp_checklist *list, const char *name, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	add_item(list, name, true)->summary = cli_vtext(format, args);
	va_end(args);
}

void hp_checklist_nok(struct hp_checklist *list, const char *name, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	add_item(list, name, false)->summary = cli_vtext(format, args);
	va_end(args);
}

void hp_checklist_fix(struct hp_checklist *list, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	list->items[list->count - 1].fix = cli_vtext(format, args);
	va_end(args);
}

void hp_checklist_why(struct hp_checklist *list, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	list->items[list->count - 1].reason = cli_vtext(format, args);
	va_end(args);
}

const char *hp_checklist_quote(struct hp_checklist *list, const char *text)
{
	struct hp_quoted_word *word = cli_must(malloc(sizeof(*word)));

	*word = (struct hp_quoted_word){ list->words, cli_must(hp_shell_quote(text)) };
	list->words = word;
	return word->text;
}

void hp_checklist_free(struct hp_checklist *list)
{
	for (size_t i = 0; i < list->count; i++) {
		free(list->items[i].summary);
		free(list->items[i].fix);
		free(list->items[i].reason);
	}
	free(list->items);
	for (struct hp_quoted_word *word = list->words, *next; word; word = next) {
		next = word->next;
		free(word->text);
		free(word);
	}
	*list = (struct hp_checklist){ 0 };
}
