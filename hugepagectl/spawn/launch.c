#include "hugepagectl/spawn/launch.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "hugepagectl/host/hostwide/mode.h"
#include "hugepagectl/host/hugetlbfs.h"
#include "hugepagectl/host/sysroot.h"
#include "hugepagectl/spawn/holder.h"
#include "hugepagectl/spawn/locate.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/string.h"
#include "libhp/cache/cache.h"
#include "libhp/profile/profile.h"

/* The options that set a variable. One without a usage is a switch. */
static const struct row {
	int option;
	enum hp_variable variable;
	const char *usage;
} rows[] = {
	{ LAUNCH_SEGMENTS, HP_VAR_SEGMENTS, "--segments takes a list from code,rodata,data" },
	{ LAUNCH_BACKEND, HP_VAR_BACKEND, "--backend takes a list from pool,thp,shm,copy" },
	{ LAUNCH_ONLY, HP_VAR_ONLY, "--only takes patterns without braces" },
	{ LAUNCH_SKIP, HP_VAR_SKIP, "--skip takes patterns without braces" },
	{ LAUNCH_PROFILE, HP_VAR_PROFILE, "--profile takes a file" },
	{ LAUNCH_EDGES, HP_VAR_EDGES, NULL },
	{ LAUNCH_PER_NODE, HP_VAR_NUMA, NULL },
	{ LAUNCH_SYMBOLS, HP_VAR_SYMBOLS, NULL },
};

/* A second --only or --skip adds to the first. */
static bool set_variable(struct launch *launch, const struct row *row, const char *value)
{
	enum hp_variable variable = row->variable;

	if (*value && launch->values[variable] &&
	    (variable == HP_VAR_ONLY || variable == HP_VAR_SKIP))
		value = cli_format("%s:%s", launch->values[variable], value);
	launch->values[variable] = value;
	if (*value && hp_settings_set(&(struct hp_settings){ 0 }, variable, value))
		return true;
	cli_warn("%s, not '%s'", row->usage, value);
	return false;
}

static bool set_align(struct launch *launch, const char *value)
{
	bool is_off = strcmp(value, "off") == 0;

	launch->values[HP_VAR_ALIGN] = is_off ? "0" : NULL;
	if (is_off || strcmp(value, "auto") == 0)
		return true;
	cli_warn("--align takes auto or off, not '%s'; to align a file, use hugepageedit --align",
		 value);
	return false;
}

bool launch_take(const struct cli_option *taken, const char *value)
{
	struct launch *launch = taken->context;
	int option = taken->key;

	for (const struct row *row = rows; row < rows + HP_ARRAY_SIZE(rows); row++)
		if (row->option == option)
			return set_variable(launch, row, row->usage ? value : "1");
	launch->marked |= option == LAUNCH_MARKED;
	return option == LAUNCH_MARKED || (option == LAUNCH_ALIGN && set_align(launch, value));
}

static bool is_set(const char *name)
{
	const char *value = getenv(name);

	return value && *value;
}

/* Host-wide mode always sets the budget. Testing that avoids reading its files again. */
static bool is_host_wide(void)
{
	return hostwide_values(HP_LIVE).of[HP_VAR_BUDGET];
}

/* Asking may read the mount table, and `run` would do so three times. */
static bool has_given_pool(const struct hp_settings *settings)
{
	static int answer; /* 0 until it is known */

	if (!answer)
		answer = hp_cache_has_given_pool(settings) ? 1 : -1;
	return answer > 0;
}

static struct hp_settings environment_settings(void)
{
	struct hp_settings settings;

	hp_settings_parse(&settings, environ);
	return settings;
}

/* NULL leaves the choice to the variable, or to the runtime, whose default starts with the pool. */
static const char *default_backends(const struct launch *launch)
{
	struct hp_values values = hostwide_values(HP_LIVE);
	struct hp_settings settings;
	bool may_use_pool;

	hp_values_read(&values, environ);
	hp_settings_make(&settings, &values);
	if (settings.backends_are_named)
		return NULL;
	/*
	 * With a budget the pool is safe to use. Leaving the variable unset then lets a section of
	 * libhp.conf name the backends.
	 */
	may_use_pool = launch->assumes_pool || settings.has_budget || has_given_pool(&settings);
	if (!launch->avoids_thp)
		return may_use_pool ? NULL : "thp,shm";
	return may_use_pool ? "pool,shm" : "shm";
}

/* The variable's value for the command: NULL leaves it as it is, and "" means the default. */
static const char *value_of(const struct launch *launch, enum hp_variable variable)
{
	if (launch->values[variable] || launch->is_bare)
		return launch->values[variable];
	switch (variable) {
	case HP_VAR_LD_LIB:
		/* openEuler's loader would take this one away, and use any pool that it finds. */
		return environment_settings().vetoed ? NULL : "";
	case HP_VAR_LIB:
	case HP_VAR_ELF:
		return launch->marked ? "" : "1";
	case HP_VAR_INHERIT:
		/* Children need the empty values too, or libhp.conf could select for them. */
		return launch->marked && !is_host_wide() ? "" : "1";
	case HP_VAR_PROBE:
		return launch->marked ? "1" : NULL;
	case HP_VAR_SEGMENTS:
		return is_set("HUGEPAGE_DATA") &&
				       !(environment_settings().undefined & 1U << HP_VAR_DATA) ?
			       "code,data" :
			       "code";
	case HP_VAR_SHARE:
		/* The runtime would take our choice of backends for the user's. */
		if (launch->values[HP_VAR_BACKEND] || is_set("HUGEPAGE_SHARE"))
			return NULL;
		return default_backends(launch) ? "1/64" : NULL;
	case HP_VAR_BACKEND:
		return default_backends(launch);
	case HP_VAR_CACHE:
		return is_set("HUGEPAGE_CACHE") ? NULL : hp_hugetlbfs_named_mount();
	default:
		return NULL;
	}
}

void launch_settings(const struct launch *launch, struct hp_settings *settings)
{
	struct hp_values values = hostwide_values(HP_LIVE);

	hp_values_read(&values, environ);
	for (enum hp_variable variable = 0; variable < HP_NR_VARIABLES; variable++) {
		const char *value = value_of(launch, variable);

		if (value)
			values.of[variable] = value;
	}
	hp_settings_make(settings, &values);
	settings->profile = launch->profile;
	settings->job = launch->job;
}

const char *launch_try_profile(struct hp_settings *settings)
{
	struct hp_text_error error;
	char line[24] = "";

	if (hp_profile_load(settings, &error))
		return NULL;
	if (error.line)
		snprintf(line, sizeof(line), ":%zu", error.line);
	return cli_format("%s%s: bad profile: %s%s%s", settings->profile_path, line, error.text,
			  error.err ? ": " : "", error.err ? strerror(-error.err) : "");
}

int launch_load_profile(struct launch *launch)
{
	static char absolute[PATH_MAX];
	struct hp_settings settings;
	const char *mistake;

	launch_settings(launch, &settings);
	if (!settings.profile_path)
		return 0;
	mistake = launch_try_profile(&settings);
	if (mistake)
		return cli_error("%s", mistake);
	launch->profile = settings.profile;
	if (settings.profile_path == hostwide_values(HP_LIVE).of[HP_VAR_PROFILE])
		return 0;
	/* Each process reads it by itself, and may have another working directory. */
	if (!realpath(settings.profile_path, absolute))
		return cli_error("%s: %s", settings.profile_path, strerror(errno));
	launch->values[HP_VAR_PROFILE] = absolute;
	return 0;
}

/* Another entry for the runtime may be another host's path, or another release, so it goes. */
const char *launch_preload_list(const char *preload)
{
	char *rest = cli_keep(strdup(getenv("LD_PRELOAD") ?: "")), *list = NULL;
	const char *entry;
	size_t len;
	FILE *out = cli_must(open_memstream(&list, &len));

	while ((entry = strsep(&rest, " :")))
		if (*entry && strcmp(hp_string_base_name(entry), PRELOAD_NAME) != 0)
			fprintf(out, "%s:", entry);
	fputs(preload, out);
	fclose(out);
	return cli_keep(list);
}

void launch_start_job(struct launch *launch, char *const *argv)
{
	struct hp_settings settings;

	launch_settings(launch, &settings);
	if (holder_is_wanted(&settings))
		launch->job = holder_join_or_start(argv);
}

int launch_export(const struct launch *launch)
{
	const char *preload = locate_preload_for_loader();

	if (!preload)
		return EXIT_ERROR;
	setenv("LD_PRELOAD", launch_preload_list(preload), 1);
	if (launch->job.leader)
		putenv(holder_variable(&launch->job));
	/* Backwards, since the share depends on whether the backends were named before. */
	for (enum hp_variable variable = HP_NR_VARIABLES; variable--;) {
		const char *value = value_of(launch, variable), *name = hp_variable_name(variable);

		/* Only an empty value can win over libhp.conf. */
		if (value && (*value || is_host_wide() ? setenv(name, value, 1) : unsetenv(name)))
			return cli_error("cannot set %s: %s", name, strerror(errno));
	}
	return 0;
}
