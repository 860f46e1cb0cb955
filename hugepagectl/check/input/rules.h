/* A user's rules for environment variables, from an INI file. docs/hosts.md has the format. */
#ifndef HUGEPAGECTL_CHECK_INPUT_RULES_H
#define HUGEPAGECTL_CHECK_INPUT_RULES_H

#include <stdbool.h>
#include <stddef.h>

struct hp_rule {
	const char *variable;
	const char *suggested; /* with one, the variable must be set; else NULL */
	const char **allowed;  /* besides the suggested value */
	size_t nr_allowed;
	const char *reason; /* or NULL */
	long line;
};

struct hp_rules {
	struct hp_rule *list;
	size_t count;
};

/* Returns 0, or EXIT_ERROR after a message. The strings last as cli_keep() says. */
int hp_rules_read(const char *path, struct hp_rules *rules);

/* Whether @value, which is NULL for an unset variable, obeys @rule. */
bool hp_rule_accepts(const struct hp_rule *rule, const char *value);

#endif
