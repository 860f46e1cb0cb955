#include "hugepagectl/check/dump/dump.h"

#include <gnu/libc-version.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <time.h>

#include "hugepagectl/check/dump/digest.h"
#include "hugepagectl/host/hostwide/mode.h"
#include "hugepagectl/proc/environment.h"
#include "hugepagectl/util/cli.h"
#include "libhp/format/format.h"

/* Other people's variables that decide whether and how the runtime works. */
static const char *const foreign_variables[] = { "LD_PRELOAD", "LD_AUDIT", "GLIBC_TUNABLES",
						 "HUGETLB_PATH" };

static json_t *known_text(const char *text)
{
	return *text ? hp_json_name(text) : json_null();
}

/* Only what the administrator has set, and not what is free just now. */
static json_t *describe_pools(const char *root)
{
	json_t *list = hp_pools_describe(root), *pools = json_object(), *pool, *node;
	size_t i, j;

	json_array_foreach(list, i, pool) {
		json_t *pages = json_object();

		json_array_foreach(json_object_get(pool, "nodes"), j, node)
			json_object_set(pages, cli_format("%lld", cli_json_number(node, "node")),
					json_object_get(node, "pages"));
		cli_json_set(
			pools, cli_format("%lldkB", cli_json_number(pool, "page_bytes") / 1024),
			json_pack("{sI sI so}", "pages", cli_json_number(pool, "pages"),
				  "overcommit_pages", cli_json_number(pool, "overcommit_pages"),
				  "node_pages", pages));
	}
	json_decref(list);
	return pools;
}

static json_t *describe_mounts(const struct hp_mounts *mounts)
{
	json_t *all = json_object();

	for (size_t i = 0; i < mounts->count; i++)
		cli_json_set(all, mounts->list[i].path, hp_mount_describe(&mounts->list[i]));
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

static json_t *describe_file(const char *path)
{
	json_t *marks, *file;
	struct hp_elf elf;
	int err = hp_elf_open(path, &elf);

	if (err)
		return json_pack("{ss}", "error", hp_elf_strerror(&elf, err));
	marks = json_array();
	for (size_t i = 0; i < elf.nr_phdr; i++)
		if (elf.phdr[i].p_type == PT_LOAD && elf.phdr[i].p_flags & HP_PF_MARK)
			json_array_append_new(marks, json_integer((json_int_t)i));
	file = json_pack("{so so}", "marked", marks, "build", digest_of_build(&elf));
	hp_elf_close(&elf);
	return file;
}

static json_t *describe_environment(char *const *envp, const struct hp_rules *rules)
{
	json_t *variables = json_object();

	for (; *envp; envp++) {
		const char *value = strchrnul(*envp, '='),
			   *name = cli_format("%.*s", (int)(value - *envp), *envp);
		bool is_known = hp_variable_of(*envp) != HP_NR_VARIABLES;

		for (size_t i = 0; i < HP_ARRAY_SIZE(foreign_variables); i++)
			is_known |= !strcmp(name, foreign_variables[i]);
		for (size_t i = 0; i < rules->count; i++)
			is_known |= !strcmp(name, rules->list[i].variable);
		if (is_known && *value)
			cli_json_set(variables, name, hp_json_name(value + 1));
	}
	return variables;
}

/* As "NAME" or "[section] NAME". */
static void add_conf_entry(const struct hp_conf_entry *entry, void *entries)
{
	const char *name = hp_variable_name(entry->variable);

	cli_json_set(entries, entry->section ? cli_format("[%s] %s", entry->section, name) : name,
		     hp_json_name(entry->value));
}

static json_t *describe_host_wide(const char *root)
{
	json_t *entries = json_object();
	struct hp_text_error error;

	if (hostwide_visit_conf(root, add_conf_entry, entries, &error))
		return json_pack("{sb so}", "enabled", true, "conf", entries);
	json_decref(entries);
	return json_pack("{sb ss}", "enabled", true, "conf_error", error.text);
}

static void add_conf_profile(const struct hp_conf_entry *entry, void *profiles)
{
	if (entry->variable == HP_VAR_PROFILE && *entry->value)
		cli_json_set(profiles, entry->value, digest_of_profile(entry->value));
}

static json_t *describe_profiles(const char *root, char *const *envp)
{
	const char *path = hp_environment_get(envp, hp_variable_name(HP_VAR_PROFILE));
	json_t *profiles = json_object();
	struct hp_text_error error;

	if (hp_sysroot_is_live(root) && hostwide_is_on(root))
		hostwide_visit_conf(root, add_conf_profile, profiles, &error);
	if (path && *path)
		cli_json_set(profiles, path, digest_of_profile(path));
	return profiles;
}

static struct utsname read_names(const char *root)
{
	struct utsname names;

	if (hp_sysroot_is_live(root) && !uname(&names))
		return names;
	hp_sysroot_field(root, "/proc/sys/kernel/hostname", "", names.nodename,
			 sizeof(names.nodename));
	hp_sysroot_field(root, "/proc/sys/kernel/osrelease", "", names.release,
			 sizeof(names.release));
	hp_sysroot_field(root, "/proc/sys/kernel/arch", "", names.machine, sizeof(names.machine));
	return names;
}

static json_t *describe_host(const struct hp_host *host, const struct utsname *names)
{
	json_t *settings =
		json_pack("{ss so}", "libhp", HP_VERSION, "glibc",
			  known_text(hp_sysroot_is_live(host->root) ? gnu_get_libc_version() : ""));
	struct hp_limit cgroup = host->lowest_limit;

	cli_json_set(settings, "kernel",
		     json_pack("{so so so}", "release", known_text(names->release), "machine",
			       known_text(names->machine), "page_bytes",
			       cli_json_size(host->base_page_size)));
	cli_json_set(settings, "thp",
		     json_pack("{so so so}", "enabled", known_text(host->thp.enabled), "defrag",
			       known_text(hp_host_choice(host, "/defrag")), "page_bytes",
			       cli_json_size(host->thp.page_size > 0 ? host->thp.page_size : 0)));
	cli_json_set(settings, "pools", describe_pools(host->root));
	cli_json_set(settings, "mounts", describe_mounts(&host->mounts));
	if (hostwide_is_on(host->root))
		cli_json_set(settings, "host_wide", describe_host_wide(host->root));
	cli_json_set(settings, "limits",
		     json_pack("{so so so}", "cgroup_bytes",
			       cgroup.file ? json_integer(cgroup.bytes) : json_null(), "file_bytes",
			       soft_limit(host, RLIMIT_FSIZE), "open_files",
			       soft_limit(host, RLIMIT_NOFILE)));
	return settings;
}

json_t *hp_dump_make(const struct inspection *inspection, char *const *files)
{
	const struct hp_host *host = &inspection->host;
	struct utsname names = read_names(host->root);
	json_t *settings = describe_host(host, &names), *described = json_object();
	time_t now = time(NULL);
	char stamp[32];

	for (; *files; files++)
		cli_json_set(described, *files, describe_file(*files));
	cli_json_set(settings, "files", described);
	cli_json_set(settings, "profiles", describe_profiles(host->root, inspection->envp));
	cli_json_set(settings, "environment",
		     describe_environment(inspection->envp, &inspection->rules));
	strftime(stamp, sizeof(stamp), "%FT%TZ", gmtime(&now));
	return cli_must(json_pack("{ss si so ss sI so}", "format", HP_DUMP_FORMAT, "version",
				  HP_DUMP_VERSION, "host", hp_json_name(names.nodename), "time",
				  stamp, "free_pages", (json_int_t)host->pool.nr_free, "settings",
				  settings));
}

const char *hp_dump_validate(const json_t *dump)
{
	double version = json_number_value(json_object_get(dump, "version"));

	if (strcmp(cli_json_text(dump, "format") ?: "", HP_DUMP_FORMAT) != 0)
		return "this JSON is not from 'hugepagectl dump'";
	if (version > HP_DUMP_VERSION)
		return cli_format(
			"the dump has version %g and this release reads up to %d; compare with a newer hugepagectl",
			version, HP_DUMP_VERSION);
	if (version < 1 || !cli_json_text(dump, "host") ||
	    !json_is_object(json_object_get(dump, "settings")))
		return "the dump lacks a valid version, host or settings; make it again";
	return NULL;
}
