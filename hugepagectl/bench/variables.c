#include "hugepagectl/bench/variables.h"

#include <string.h>

#include "hugepagectl/util/cli.h"

char **variables_copy(char *const *envp, char *assignment)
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
