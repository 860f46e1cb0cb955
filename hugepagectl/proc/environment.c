#include "hugepagectl/proc/environment.h"
#include "hugepagectl/util/cli.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char **read_entries(FILE *file)
{
	char **envp = NULL, *entry = NULL;
	size_t count = 0, capacity = 0;

	while (getdelim(&entry, &capacity, '\0', file) >= 0)
		*cli_append(envp, count) = cli_must(strdup(entry));
	*cli_append(envp, count) = NULL;
	free(entry);
	return envp;
}

char **hp_environment_read(const char *path)
{
	FILE *file = fopen(path, "re");
	char **envp;

	if (!file)
		return NULL;
	envp = read_entries(file);
	fclose(file);
	return envp;
}

void hp_environment_free(char **envp)
{
	for (size_t i = 0; envp && envp[i]; i++)
		free(envp[i]);
	free(envp);
}

const char *hp_environment_get(char *const *envp, const char *name)
{
	size_t len = strlen(name);

	for (; *envp; envp++)
		if (!strncmp(*envp, name, len) && (*envp)[len] == '=')
			return *envp + len + 1;
	return NULL;
}
