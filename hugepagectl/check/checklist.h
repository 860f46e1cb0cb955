/* The findings of `hugepagectl check`, as they are collected. */
#ifndef HUGEPAGECTL_CHECK_CHECKLIST_H
#define HUGEPAGECTL_CHECK_CHECKLIST_H

#include <jansson.h>
#include <stdbool.h>

/* All zeros is an empty list. Running out of memory is sticky, so only the last step can fail. */
struct hp_checklist {
	json_t *items;
	json_t *words; /* owns what hp_checklist_quote() returned */
	bool incomplete;
};

#define HP_PRINTF(index) __attribute__((format(printf, index, (index) + 1)))

/* Each adds an item. After hp_checklist_nok(), give its fix and its reason. */
void hp_checklist_ok(struct hp_checklist *list, const char *name, const char *format, ...)
	HP_PRINTF(3);
void hp_checklist_nok(struct hp_checklist *list, const char *name, const char *format, ...)
	HP_PRINTF(3);
void hp_checklist_fix(struct hp_checklist *list, const char *format, ...) HP_PRINTF(2);
void hp_checklist_why(struct hp_checklist *list, const char *format, ...) HP_PRINTF(2);

/* @text as a shell word, for a fix. It lasts as long as @list. */
const char *hp_checklist_quote(struct hp_checklist *list, const char *text);

/*
 * Frees @list and returns { "ok", "items": [{ "name", "ok", "summary", "fix", "reason" }...] }; an
 * item that is fine has no fix or reason. NULL when memory ran out at any point.
 */
json_t *hp_checklist_finish(struct hp_checklist *list);

#endif
