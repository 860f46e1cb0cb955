#include "hugepagectl/pool/steps.h"

#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#include "hugepagectl/host/fitness.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/shell.h"
#include "libhp/base/span.h"

/* Whether @directory is the top of a hugetlbfs mount with 2 MiB pages. */
static bool is_mounted(const struct hp_host *host, const char *directory)
{
	for (size_t i = 0; i < host->mounts.count; i++)
		if (!strcmp(host->mounts.list[i].path, directory))
			return fitness_of_mount(&host->mounts.list[i]).backend == HP_POOL;
	return false;
}

static void start(struct hp_steps *steps, const char *directory, long nr_pool_pages)
{
	*steps = (struct hp_steps){ .nr_pool_pages = nr_pool_pages };
	snprintf(steps->directory, sizeof(steps->directory), "%s", directory);
}

static void add(struct hp_steps *steps, enum hp_step_type type)
{
	steps->list[steps->count++] = type;
}

void hp_steps_to_reserve(const struct hp_host *host, const struct hp_record *record, long nr_pages,
			 const char *directory, struct hp_steps *steps)
{
	start(steps, directory, record->nr_others + MAX(nr_pages, record->nr_pages));
	if (!is_mounted(host, directory)) {
		add(steps, HP_STEP_MAKE_DIRECTORY);
		add(steps, HP_STEP_MOUNT);
	}
	add(steps, HP_STEP_RECORD_CACHE);
	if (nr_pages > record->nr_pages)
		add(steps, HP_STEP_GROW);
}

void hp_steps_to_release(const struct hp_host *host, const struct hp_record *record,
			 struct hp_steps *steps)
{
	start(steps, record->mount, record->nr_others);
	if (is_mounted(host, record->mount))
		add(steps, record->made_mount ? HP_STEP_UNMOUNT : HP_STEP_PRUNE);
	if (record->made_directory)
		add(steps, HP_STEP_REMOVE_DIRECTORY);
	add(steps, HP_STEP_FORGET_CACHE);
	/* Last, because the cache's images hold pages until they are removed. */
	if (record->nr_pages)
		add(steps, HP_STEP_SHRINK);
}

bool hp_steps_have(const struct hp_steps *steps, enum hp_step_type type)
{
	for (size_t i = 0; i < steps->count; i++)
		if (steps->list[i] == type)
			return true;
	return false;
}

static void add_command(struct hp_script *script, char *command)
{
	script->commands[script->count++] = command;
}

void hp_script_make(const struct hp_steps *steps, struct hp_script *script)
{
	char *directory = cli_must(hp_shell_quote(steps->directory));

	*script = (struct hp_script){ 0 };
	for (size_t i = 0; i < steps->count; i++) {
		switch (steps->list[i]) {
		case HP_STEP_MAKE_DIRECTORY:
			add_command(script, cli_text("mkdir -p %s", directory));
			break;
		case HP_STEP_MOUNT:
			add_command(script, cli_text("mount -t hugetlbfs -o %s %s %s",
						     HP_MOUNT_OPTIONS, HP_MOUNT_SOURCE, directory));
			break;
		case HP_STEP_PRUNE:
			add_command(script, cli_text("HUGEPAGE_CACHE=%s hugepagectl cache prune",
						     directory));
			break;
		case HP_STEP_UNMOUNT:
			add_command(script, cli_text("umount %s", directory));
			break;
		case HP_STEP_REMOVE_DIRECTORY:
			add_command(script, cli_text("rmdir %s", directory));
			break;
		case HP_STEP_GROW:
		case HP_STEP_SHRINK:
			add_command(script, cli_text("echo %ld > " HP_POOL_SYSFS "/nr_hugepages",
						     steps->nr_pool_pages));
			break;
		case HP_STEP_RECORD_CACHE:
		case HP_STEP_FORGET_CACHE:
			break;
		}
	}
	free(directory);
}

void hp_script_free(struct hp_script *script)
{
	while (script->count)
		free(script->commands[--script->count]);
}
