#include "hugepagectl/host/sysroot.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libhp/base/string.h"

bool hp_sysroot_field(const char *root, const char *path, const char *key, char *value, size_t size)
{
	char name[PATH_MAX], *line = NULL;
	size_t capacity = 0;
	bool found = false;
	FILE *file;

	snprintf(name, sizeof(name), "%s%s", root, path);
	file = fopen(name, "re");
	*value = '\0';
	if (!file)
		return false;
	while (!found && getline(&line, &capacity, file) > 0)
		found = hp_string_starts(line, key);
	if (found) {
		const char *rest = line + strlen(key) + strspn(line + strlen(key), " \t");

		snprintf(value, size, "%.*s", (int)strcspn(rest, "\n"), rest);
	}
	free(line);
	fclose(file);
	return found;
}
