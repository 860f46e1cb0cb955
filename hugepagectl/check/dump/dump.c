#include "hugepagectl/check/dump/dump.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

#include "hugepagectl/check/dump/digest.h"
#include "hugepagectl/host/hostwide/mode.h"
#include "hugepagectl/proc/environment.h"
#include "hugepagectl/util/cli.h"
#include "libhp/elf/file.h"
#include "libhp/format/format.h"
#include "libhp/settings/settings.h"

/* Other people's variables that decide whether and how the runtime works. */
static const char *const foreign_variables[] = { "LD_PRELOAD", "LD_AUDIT", "GLIBC_TUNABLES",
						 "HUGETLB_PATH" };

/* Takes over @value. */
static void set(json_t *object, const char *name, json_t *value)
{
	char *key = cli_must(hp_utf8_name(name));

	json_object_set_new(cli_must(object), key, cli_must(value));
	free(key);
}

static json_t *known_text(const char *text)
{
	return *text ? hp_json_name(text) : json_null();
}

static json_t *describe_nodes(const struct hp_pool_by_node *pool)
{
	json_t *pages = json_object();
	char key[24];

	for (size_t i = 0; i < pool->nr_nodes; i++) {
		snprintf(key, sizeof(key), "%ld", pool->nodes[i].node);
		set(pages, key, json_integer(pool->nodes[i].pool.nr_pages));
	}
	return pages;
}

static json_t *describe_pools(const char *root)
{
	long sizes[HP_MAX_PAGE_SIZES];
	size_t nr_sizes = hp_pool_sizes(root, sizes);
	json_t *pools = json_object();
	struct hp_pool_by_node pool;
	char key[24];

	for (size_t i = 0; i < nr_sizes; i++) {
		if (hp_pool_read_by_node(root, sizes[i], &pool))
			continue;
		snprintf(key, sizeof(key), "%ldkB", sizes[i] / 1024);
		set(pools, key,
		    json_pack("{sI sI so}", "pages", (json_int_t)pool.whole.nr_pages,
			      "overcommit_pages", (json_int_t)pool.whole.nr_overcommit,
			      "node_pages", describe_nodes(&pool)));
	}
	return pools;
}

static json_t *describe_mounts(const struct hp_mounts *mounts)
{
	json_t *all = json_object();

	for (size_t i = 0; i < mounts->count; i++)
		if (mounts->list[i].type == HP_MOUNT_HUGETLBFS)
			set(all, mounts->list[i].path, hp_mount_describe(&mounts->list[i]));
	return all;
}

static json_t *soft_limit(const struct hp_host *host, int resource)
{
	struct rlimit limit;

	if (!hp_sysroot_is_live(host->root) || getrlimit(resource, &limit) ||
	    limit.rlim_cur == RLIM_INFINITY)
		return json_null();
	return json_integer((json_int_t)limit.rlim_cur);
}

static json_t *describe_limits(const struct hp_host *host)
{
	long cgroup = host->cgroup.lowest_bytes;

	return json_pack("{so so so}", "cgroup_bytes",
			 cgroup == HP_NO_LIMIT ? json_null() : json_integer(cgroup), "file_bytes",
			 soft_limit(host, RLIMIT_FSIZE), "open_files",
			 soft_limit(host, RLIMIT_NOFILE));
}

static json_t *describe_marks(const struct hp_elf *elf)
{
	json_t *indexes = cli_must(json_array());

	for (size_t i = 0; i < elf->nr_phdr; i++)
		if (elf->phdr[i].p_type == PT_LOAD && elf->phdr[i].p_flags & HP_PF_MARK)
			json_array_append_new(indexes, cli_must(json_integer((json_int_t)i)));
	return indexes;
}

static json_t *describe_file(const char *path, const char **error)
{
	struct hp_elf elf;
	int err = hp_elf_open(path, &elf);
	json_t *file;

	*error = err ? hp_elf_strerror(&elf, err) : NULL;
	if (err)
		return json_pack("{ss}", "error", *error);
	file = json_pack("{so so}", "marked", describe_marks(&elf), "build", digest_of_build(&elf));
	hp_elf_close(&elf);
	return file;
}

static json_t *describe_files(char *const *files, const char **errors)
{
	json_t *all = json_object();

	for (; *files; files++)
		set(all, *files, describe_file(*files, errors++));
	return all;
}

static void add_variable(json_t *variables, char *const *envp, const char *name)
{
	const char *value = hp_environment_get(envp, name);

	if (value)
		set(variables, name, hp_json_name(value));
}

static json_t *describe_environment(char *const *envp, const struct hp_rules *rules)
{
	json_t *variables = json_object();

	for (enum hp_variable variable = 0; variable < HP_NR_VARIABLES; variable++)
		add_variable(variables, envp, hp_variable_name(variable));
	for (size_t i = 0; i < HP_ARRAY_SIZE(foreign_variables); i++)
		add_variable(variables, envp, foreign_variables[i]);
	for (size_t i = 0; i < rules->count; i++)
		add_variable(variables, envp, rules->list[i].variable);
	return variables;
}

/* As "NAME" or "[section] NAME". */
static void add_conf_entry(const struct hp_conf_entry *entry, void *entries)
{
	const char *name = hp_variable_name(entry->variable);
	char *key =
		entry->section ? cli_text("[%s] %s", entry->section, name) : cli_text("%s", name);

	set(entries, key, hp_json_name(entry->value));
	free(key);
}

static json_t *describe_host_wide(const char *root)
{
	json_t *entries = json_object();
	struct hp_conf_error error;

	if (hostwide_visit_conf(root, add_conf_entry, entries, &error))
		return json_pack("{sb so}", "enabled", true, "conf", entries);
	json_decref(entries);
	return json_pack("{sb ss}", "enabled", true, "conf_error", error.text);
}

static void add_conf_profile(const struct hp_conf_entry *entry, void *profiles)
{
	if (entry->variable == HP_VAR_PROFILE && *entry->value)
		set(profiles, entry->value, digest_of_profile(entry->value));
}

static json_t *describe_profiles(const char *root, char *const *envp)
{
	const char *path = hp_environment_get(envp, hp_variable_name(HP_VAR_PROFILE));
	json_t *profiles = json_object();
	struct hp_conf_error error;

	if (hp_sysroot_is_live(root) && hostwide_is_on(root))
		hostwide_visit_conf(root, add_conf_profile, profiles, &error);
	if (path && *path)
		set(profiles, path, digest_of_profile(path));
	return profiles;
}

static json_t *describe_host(const struct hp_host *host)
{
	json_t *settings =
		json_pack("{ss so}", "libhp", HP_VERSION, "glibc", known_text(host->glibc));

	set(settings, "kernel",
	    json_pack("{so so so}", "release", known_text(host->kernel), "machine",
		      known_text(host->machine), "page_bytes",
		      cli_json_size(host->base_page_size)));
	set(settings, "thp",
	    json_pack("{so so so}", "enabled", known_text(host->thp.enabled), "defrag",
		      known_text(host->thp.defrag), "page_bytes",
		      cli_json_size(host->thp.page_size)));
	set(settings, "pools", describe_pools(host->root));
	set(settings, "mounts", describe_mounts(&host->mounts));
	if (hostwide_is_on(host->root))
		set(settings, "host_wide", describe_host_wide(host->root));
	set(settings, "limits", describe_limits(host));
	return settings;
}

json_t *hp_dump_make(const struct hp_host *host, char *const *envp, const struct hp_rules *rules,
		     char *const *files, const char **errors)
{
	json_t *settings = describe_host(host);
	time_t now = time(NULL);
	char stamp[32];
	struct tm utc;

	set(settings, "files", describe_files(files, errors));
	set(settings, "profiles", describe_profiles(host->root, envp));
	set(settings, "environment", describe_environment(envp, rules));
	strftime(stamp, sizeof(stamp), "%FT%TZ", gmtime_r(&now, &utc));
	return json_pack("{ss si so ss sI so}", "format", HP_DUMP_FORMAT, "version",
			 HP_DUMP_VERSION, "host", hp_json_name(host->name), "time", stamp,
			 "free_pages", (json_int_t)host->pool.nr_free, "settings", settings);
}

int hp_dump_validate(const json_t *dump, long line, struct hp_input_error *error)
{
	const char *format = json_string_value(json_object_get(dump, "format"));
	double version = json_number_value(json_object_get(dump, "version"));

	if (!format || strcmp(format, HP_DUMP_FORMAT) != 0)
		return hp_input_fail(error, line, "this JSON is not from 'hugepagectl dump'");
	if (version > HP_DUMP_VERSION)
		return hp_input_fail(
			error, line,
			"the dump has version %g and this release reads up to %d; compare with a newer hugepagectl",
			version, HP_DUMP_VERSION);
	if (version < 1 || !json_is_string(json_object_get(dump, "host")) ||
	    !json_is_object(json_object_get(dump, "settings")))
		return hp_input_fail(
			error, line,
			"the dump lacks a valid version, host or settings; make it again");
	return 0;
}
