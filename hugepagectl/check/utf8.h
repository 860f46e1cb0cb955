/*
 * JSON can hold only valid UTF-8, and a file name can be any bytes. The text output of most
 * subcommands starts from the same spelling of a name as their JSON, and then escapes it.
 */
#ifndef HUGEPAGECTL_CHECK_UTF8_H
#define HUGEPAGECTL_CHECK_UTF8_H

#include <string.h>

#include "hugepagectl/cli/cli.h"
#include "libhp/format/format.h"

/* @name as hp_json_name() spells it. The caller frees it. NULL without memory. */
static inline char *utf8_name(const char *name)
{
	json_t *string = hp_json_name(name);
	char *copy = string ? strdup(json_string_value(string)) : NULL;

	json_decref(string);
	return copy;
}

/* Prints that spelling on stdout, escaped for a terminal. */
static inline void utf8_print_name(const char *name)
{
	char *valid = cli_must(utf8_name(name));

	cli_print_name(stdout, valid);
	free(valid);
}

#endif
