#include "hugepagectl/check/input/inspect.h"

#include <errno.h>
#include <string.h>

#include "hugepagectl/proc/environment.h"
#include "hugepagectl/util/cli.h"

int print_input_error(const char *path, const struct hp_input_error *error)
{
	if (error->line)
		return cli_error("%s:%ld: %s", path, error->line, error->text);
	return cli_error("%s: %s", path, error->text);
}

static int read_rules(const char *path, struct hp_rules *rules)
{
	FILE *file = fopen(path, "re");
	struct hp_input_error error;
	int err;

	if (!file)
		return cli_error("%s: %s", path, strerror(errno));
	err = hp_rules_read(file, rules, &error);
	fclose(file);
	return err ? print_input_error(path, &error) : 0;
}

static int read_all(struct inspection *inspection, const char *sysroot, const char *rules_path)
{
	if (hp_host_open(sysroot, &inspection->host))
		return EXIT_ERROR;
	inspection->envp = hp_environment_read("/proc/self/environ");
	if (!inspection->envp)
		return cli_error("/proc/self/environ: %s", strerror(errno));
	return rules_path ? read_rules(rules_path, &inspection->rules) : 0;
}

int inspection_open(struct inspection *inspection, const char *sysroot, const char *rules_path)
{
	int status;

	*inspection = (struct inspection){ 0 };
	status = read_all(inspection, sysroot, rules_path);
	if (status)
		inspection_close(inspection);
	return status;
}

void inspection_close(struct inspection *inspection)
{
	hp_host_free(&inspection->host);
	hp_rules_free(&inspection->rules);
	hp_environment_free(inspection->envp);
}

FILE *output_open(const char *path)
{
	FILE *file = fopen(path, "we");

	if (!file)
		cli_warn("cannot write %s: %s", path, strerror(errno));
	return file;
}

int output_close(FILE *file, const char *path)
{
	bool failed = ferror(file);

	if (fclose(file) || failed)
		return cli_error("cannot write %s: %s", path, strerror(errno));
	return 0;
}
