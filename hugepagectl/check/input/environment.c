#include "hugepagectl/check/input/environment.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char **read_entries(FILE *file)
{
	char **envp = calloc(1, sizeof(*envp));

	for (size_t count = 0; envp; count++) {
		char **longer, *entry = NULL;
		size_t capacity = 0;

		if (getdelim(&entry, &capacity, '\0', file) < 0) {
			free(entry);
			break;
		}
		longer = reallocarray(envp, count + 2, sizeof(*envp));
		if (!longer) {
			free(entry);
			hp_environment_free(envp);
			return NULL;
		}
		envp = longer;
		envp[count] = entry;
		envp[count + 1] = NULL;
	}
	return envp;
}

char **hp_environment_read(void)
{
	FILE *file = fopen("/proc/self/environ", "re");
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
