/* A shell script that changes the environment when it is sourced, and can undo that exactly. */
#ifndef HUGEPAGECTL_CHECK_ENVSCRIPT_H
#define HUGEPAGECTL_CHECK_ENVSCRIPT_H

#include <stdio.h>

/* The lists are colon-separated, and keep what they hold when the script is sourced. */
enum hp_change {
	HP_CHANGE_SET,
	HP_CHANGE_UNSET,
	HP_CHANGE_APPEND
};

void hp_envscript_begin(FILE *out);
/* @name must be a shell identifier; @value may hold anything. Returns 0 or -ENOMEM. */
int hp_envscript_add(FILE *out, enum hp_change change, const char *name, const char *value);
void hp_envscript_end(FILE *out);

#endif
