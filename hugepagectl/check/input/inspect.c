#include "hugepagectl/check/input/inspect.h"

#include <errno.h>
#include <string.h>

#include "hugepagectl/proc/environment.h"
#include "hugepagectl/util/cli.h"

bool inspection_take_rules(const struct cli_option *option, const char *path)
{
	struct inspection *inspection = option->context;

	if (inspection->rules_path) {
		cli_warn("--rules takes one file; put all the rules in it");
		return false;
	}
	inspection->rules_path = path;
	return true;
}

int inspection_read(struct inspection *inspection)
{
	if (hp_host_read(inspection->sysroot ?: HP_LIVE, &inspection->host))
		return EXIT_ERROR;
	inspection->envp = hp_environment_read("/proc/self/environ");
	if (!inspection->envp)
		return cli_error("/proc/self/environ: %s", strerror(errno));
	return inspection->rules_path ? hp_rules_read(inspection->rules_path, &inspection->rules) :
					0;
}

int output_write(const char *path, const char *text)
{
	FILE *file = fopen(path, "we");
	bool is_written = file && fputs(text, file) >= 0;

	if (!file || fclose(file) || !is_written)
		return cli_error("cannot write %s: %s", path, strerror(errno));
	return 0;
}
