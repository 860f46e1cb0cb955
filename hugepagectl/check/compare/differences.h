/* The settings in which hosts differ, with the hosts grouped by value. */
#ifndef HUGEPAGECTL_CHECK_COMPARE_DIFFERENCES_H
#define HUGEPAGECTL_CHECK_COMPARE_DIFFERENCES_H

#include "hugepagectl/check/compare/gather.h"

/* The hosts that have one value for a setting. */
struct hp_host_group {
	json_t *value; /* from the first one's dump; a JSON null when the setting is missing */
	size_t nr_hosts;
	/* All of them; but where very many lack a setting that few have, only the first few. */
	const char **hosts;
	size_t nr_named;
};

struct hp_difference {
	char *key;		      /* such as "thp.enabled" */
	struct hp_host_group *groups; /* two or more, the largest first */
	size_t nr_groups;
};

struct hp_comparison {
	char **hosts; /* a name for each dump, unlike any other's */
	size_t nr_hosts;
	struct hp_difference *differences; /* sorted by key */
	size_t nr_differences;
};

/* @comparison borrows its values from @dumps. Exits when memory runs out, as cli_must() does. */
void hp_compare(const struct hp_dumps *dumps, struct hp_comparison *comparison);
void hp_comparison_free(struct hp_comparison *comparison);

#endif
