#include "hugepagectl/check/checklist.h"

#include <stdlib.h>

#include "hugepagectl/cli/shell.h"
#include "libhp/format/format.h"

/* Takes over @value. */
static bool append(struct hp_checklist *list, json_t **array, json_t *value)
{
	if (!*array)
		*array = json_array();
	if (!json_array_append_new(*array, value))
		return true;
	list->incomplete = true;
	return false;
}

__attribute__((format(printf, 3, 0))) static void
set_text(struct hp_checklist *list, const char *key, const char *format, va_list args)
{
	json_t *item = json_array_get(list->items, json_array_size(list->items) - 1);
	char *text;

	if (vasprintf(&text, format, args) < 0) {
		list->incomplete = true;
		return;
	}
	if (json_object_set_new(item, key, hp_json_name(text)))
		list->incomplete = true;
	free(text);
}

void hp_checklist_ok(struct hp_checklist *list, const char *name, const char *format, ...)
{
	va_list args;

	append(list, &list->items, json_pack("{ss sb}", "name", name, "ok", true));
	va_start(args, format);
	set_text(list, "summary", format, args);
	va_end(args);
}

void hp_checklist_nok(struct hp_checklist *list, const char *name, const char *format, ...)
{
	va_list args;

	append(list, &list->items, json_pack("{ss sb}", "name", name, "ok", false));
	va_start(args, format);
	set_text(list, "summary", format, args);
	va_end(args);
}

void hp_checklist_fix(struct hp_checklist *list, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	set_text(list, "fix", format, args);
	va_end(args);
}

void hp_checklist_why(struct hp_checklist *list, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	set_text(list, "reason", format, args);
	va_end(args);
}

const char *hp_checklist_quote(struct hp_checklist *list, const char *text)
{
	char *quoted = hp_shell_quote(text);
	json_t *word = json_string_nocheck(quoted);

	free(quoted);
	return append(list, &list->words, word) ? json_string_value(word) : "";
}

json_t *hp_checklist_finish(struct hp_checklist *list)
{
	json_t *item, *report = NULL;
	bool all_ok = true;
	size_t index;

	json_array_foreach(list->items, index, item)
		all_ok = all_ok && json_is_true(json_object_get(item, "ok"));
	if (!list->incomplete)
		report = json_pack("{sb sO}", "ok", all_ok, "items", list->items);
	json_decref(list->items);
	json_decref(list->words);
	return report;
}
