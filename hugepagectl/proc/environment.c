#include "hugepagectl/proc/environment.h"
#include "hugepagectl/util/cli.h"

#include <string.h>

char **hp_environment_read(const char *path)
{
	FILE *file = fopen(path, "re");
	char **envp = NULL, *entry = NULL;
	size_t count = 0, capacity = 0;

	if (!file)
		return NULL;
	while (getdelim(&entry, &capacity, '\0', file) >= 0)
		*cli_append(envp, count) = cli_keep(strdup(entry));
	*cli_append(envp, count) = NULL;
	free(entry);
	fclose(file);
	return cli_keep(envp);
}

const char *hp_environment_get(char *const *envp, const char *name)
{
	size_t len = strlen(name);

	for (; *envp; envp++)
		if (!strncmp(*envp, name, len) && (*envp)[len] == '=')
			return *envp + len + 1;
	return NULL;
}

char **hp_environment_with(char *const *envp, char *assignment)
{
	size_t name_len = assignment ? strcspn(assignment, "=") + 1 : 0;
	size_t len = 0;
	char **copy;

	while (envp[len])
		len++;
	copy = cli_must(calloc(len + 2, sizeof(*copy)));
	for (len = 0; *envp; envp++)
		if (!assignment || strncmp(*envp, assignment, name_len) != 0)
			copy[len++] = *envp;
	copy[len] = assignment;
	return copy;
}
