/* The findings of `hugepagectl check`, as they are collected. */
#ifndef HUGEPAGECTL_CHECK_ITEMS_CHECKLIST_H
#define HUGEPAGECTL_CHECK_ITEMS_CHECKLIST_H

#include <stdbool.h>
#include <stddef.h>

struct hp_check_item {
	const char *name;
	bool is_ok;
	char *summary;
	char *fix, *reason; /* NULL when it is OK */
};

/* All zeros is an empty list. The functions below exit when memory runs out, as cli_must() does. */
struct hp_checklist {
	struct hp_check_item *items;
	size_t count;
	size_t nr_findings; /* the items that are not OK */
	char **words;	    /* what hp_checklist_quote() has returned */
	size_t nr_words;
};

#define HP_PRINTF(index) __attribute__((format(printf, index, (index) + 1)))

/* The first two add an item, and borrow @name. After the second, give its fix and its reason. */
void hp_checklist_ok(struct hp_checklist *list, const char *name, const char *format, ...)
	HP_PRINTF(3);
void hp_checklist_nok(struct hp_checklist *list, const char *name, const char *format, ...)
	HP_PRINTF(3);
void hp_checklist_fix(struct hp_checklist *list, const char *format, ...) HP_PRINTF(2);
void hp_checklist_why(struct hp_checklist *list, const char *format, ...) HP_PRINTF(2);

/* @text as a shell word, for a fix. It lasts as long as @list. */
const char *hp_checklist_quote(struct hp_checklist *list, const char *text);

void hp_checklist_free(struct hp_checklist *list);

#endif
