/* A user's rules for environment variables, from an INI file. docs/hosts.md has the format. */
#ifndef HUGEPAGECTL_CHECK_INPUT_RULES_H
#define HUGEPAGECTL_CHECK_INPUT_RULES_H

#include <stdbool.h>

#include "hugepagectl/util/input.h"

#define HP_RULES_MAX_SIZE (64 << 10)

struct hp_rule {
	char *variable;
	char *suggested; /* with one, the variable must be set; else NULL */
	char **allowed;	 /* besides the suggested value */
	size_t nr_allowed;
	char *reason; /* or NULL */
	long line;
};

struct hp_rules {
	struct hp_rule *list;
	size_t count;
};

/* Returns 0, or a negative errno with @error filled and nothing to free. */
int hp_rules_read(FILE *file, struct hp_rules *rules, struct hp_input_error *error);
void hp_rules_free(struct hp_rules *rules);

/* Whether @value, which is NULL for an unset variable, obeys @rule. */
bool hp_rule_accepts(const struct hp_rule *rule, const char *value);

#endif
