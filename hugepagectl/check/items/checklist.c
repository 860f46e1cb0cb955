#include "hugepagectl/check/items/checklist.h"

#include <stdlib.h>

#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/shell.h"

static struct hp_check_item *add_item(struct hp_checklist *list, const char *name, bool is_ok)
{
	struct hp_check_item *item = cli_append(list->items, list->count);

	*item = (struct hp_check_item){ .name = name, .is_ok = is_ok };
	list->nr_findings += !is_ok;
	return item;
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
	return *cli_append(list->words, list->nr_words) = cli_must(hp_shell_quote(text));
}

void hp_checklist_free(struct hp_checklist *list)
{
	for (size_t i = 0; i < list->count; i++) {
		free(list->items[i].summary);
		free(list->items[i].fix);
		free(list->items[i].reason);
	}
	free(list->items);
	for (size_t i = 0; i < list->nr_words; i++)
		free(list->words[i]);
	free(list->words);
	*list = (struct hp_checklist){ 0 };
}
