#include "hugepagectl/proc/logfile.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libhp/base/string.h"
#include "libhp/format/format.h"

static bool skip(const char **cursor, const char *text)
{
	if (!hp_string_starts(*cursor, text))
		return false;
	*cursor += strlen(text);
	return true;
}

static bool take_number(const char **cursor, const char *label, unsigned int base, size_t *value)
{
	if (!skip(cursor, label))
		return false;
	*value = hp_string_take_number(cursor, base);
	return true;
}

static bool take_kind(const char **cursor, enum hp_kind *kind)
{
	for (*kind = 0; *kind < HP_NR_KINDS; ++*kind)
		if (skip(cursor, hp_kind_name(*kind)))
			return true;
	return false;
}

static bool take_backend(const char **cursor, enum hp_backend *backend)
{
	for (*backend = 0; *backend <= HP_SMALL; ++*backend)
		if (skip(cursor, hp_backend_name(*backend)))
			return true;
	return false;
}

static hp_reasons parse_reasons(const char *list)
{
	hp_reasons reasons = 0;
	size_t len;

	do {
		len = strcspn(list, ",:");
		for (enum hp_reason reason = HP_OK + 1; reason < HP_NR_REASONS; reason++)
			if (strlen(hp_reason_name(reason)) == len &&
			    hp_string_starts(list, hp_reason_name(reason)))
				reasons |= HP_REASON_BIT(reason);
		list += len;
	} while (*list++ == ',');
	return reasons;
}

bool hp_logfile_parse(char *line, struct hp_logged_outcome *logged)
{
	const char *cursor = line, *path_end;
	char *path;
	size_t pid;

	if (!take_number(&cursor, "libhp[", 10, &pid) || !skip(&cursor, "]: "))
		return false;
	path = line + (cursor - line);
	cursor = path_end = strchrnul(path, ':');
	if (!take_number(&cursor, ": segment=", 10, &logged->index) || !skip(&cursor, " kind=") ||
	    !take_kind(&cursor, &logged->kind) ||
	    !take_number(&cursor, " address=0x", 16, &logged->address) ||
	    !take_number(&cursor, " size=", 10, &logged->size) ||
	    !take_number(&cursor, " huge=", 10, &logged->outcome.huge_bytes) ||
	    !skip(&cursor, " backend=") || !take_backend(&cursor, &logged->outcome.backend))
		return false;
	logged->outcome.shared = skip(&cursor, " shared=yes");
	if ((!logged->outcome.shared && !skip(&cursor, " shared=no")) || !skip(&cursor, " reason="))
		return false;
	logged->outcome.reasons = parse_reasons(cursor);
	logged->pid = (pid_t)pid;
	logged->path = path;
	path[path_end - path] = '\0';
	hp_unescape_name(path);
	return true;
}

int hp_logfile_read(const char *path,
		    void (*visit)(const struct hp_logged_outcome *logged, void *context),
		    void *context)
{
	FILE *file = fopen(path, "re");
	struct hp_logged_outcome logged;
	char *line = NULL;
	size_t size = 0;

	if (!file)
		return -errno;
	while (getline(&line, &size, file) > 0)
		if (hp_logfile_parse(line, &logged))
			visit(&logged, context);
	free(line);
	fclose(file);
	return 0;
}

size_t hp_logfile_count(const char *path, const char *text)
{
	FILE *file = fopen(path, "re");
	size_t size = 0, count = 0;
	char *line = NULL;

	if (!file)
		return 0;
	while (getline(&line, &size, file) > 0)
		count += strstr(line, text) != NULL;
	free(line);
	fclose(file);
	return count;
}
