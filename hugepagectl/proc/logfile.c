#include "hugepagectl/proc/logfile.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libhp/base/string.h"
#include "libhp/format/format.h"
#include "libhp/remap/log.h"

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
	struct hp_remap_outcome *outcome = &logged->outcome;
	int path_at = 0, path_end = 0, reasons_at = 0;
	char kind[8], backend[8], shared[4];

	/* NOLINTNEXTLINE(cert-err34-c): the runtime has written these numbers */
	if (sscanf(line,
		   "libhp[%d]:%*1[ ]%n%*[^:]%n: segment=%zu kind=%7s address=%zx size=%zu huge=%zu"
		   " backend=%7s shared=%3s reason=%n",
		   &logged->pid, &path_at, &path_end, &logged->index, kind, &logged->address,
		   &logged->size, &outcome->huge_bytes, backend, shared, &reasons_at) < 0 ||
	    !reasons_at)
		return false;
	logged->kind = 0;
	while (logged->kind < HP_NR_KINDS && strcmp(kind, hp_kind_name(logged->kind)) != 0)
		logged->kind++;
	outcome->backend = 0;
	while (outcome->backend < HP_SMALL &&
	       strcmp(backend, hp_backend_name(outcome->backend)) != 0)
		outcome->backend++;
	outcome->shared = strcmp(shared, "yes") == 0;
	outcome->reasons = parse_reasons(line + reasons_at);
	logged->path = line + path_at;
	line[path_end] = '\0';
	hp_unescape_name(line + path_at);
	return logged->kind < HP_NR_KINDS;
}

int hp_logfile_read(const char *path,
		    void (*visit)(const struct hp_logged_outcome *logged, void *context),
		    void *context)
{
	FILE *file = fopen(path, "re");
	struct hp_logged_outcome logged;
	char *line = NULL;
	size_t size = 0;
	int nr_filters = 0;

	if (!file)
		return -errno;
	while (getline(&line, &size, file) > 0)
		if (hp_logfile_parse(line, &logged))
			visit(&logged, context);
		else
			nr_filters += strstr(line, HP_LOG_FILTER) != NULL;
	free(line);
	fclose(file);
	return nr_filters;
}
