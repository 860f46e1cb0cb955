#include "preload/settings.h"

#include <limits.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "libhp/base/anon.h"
#include "libhp/base/proc.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"
#include "libhp/cache/job.h"
#include "libhp/conf/conf.h"
#include "libhp/loader/engine.h"
#include "libhp/remap/log.h"

static struct hp_settings settings;

/* Copies the string, because programs overwrite their environment to set a title. */
static bool keep(const char **value)
{
	return !*value || (*value = hp_string_keep(*value));
}

/* Also makes the path absolute, because programs change directory. */
static bool keep_path(const char **path)
{
	static char absolute[PATH_MAX] HP_BULK;
	struct hp_strbuf text = HP_STRBUF(absolute);

	if (*path && **path != '/' && hp_sys(getcwd, absolute, sizeof(absolute)) > 0) {
		text.len = strlen(absolute);
		hp_strbuf_printf(&text, "/%s", *path);
		*path = absolute;
	}
	return keep(path);
}

static bool keep_strings(void)
{
	if (settings.log && strcmp(settings.log, "stderr") == 0)
		settings.log = "stderr";
	else if (!keep_path(&settings.log))
		return false;
	return keep(&settings.only) && keep(&settings.skip) && keep_path(&settings.cache);
}

static void log_mistakes(const struct hp_text_error *error)
{
	if (error->text)
		hp_log_note(&settings, HP_CONF_PATH, ": the file is ignored: ", *error);
	for (char **entry = environ; *entry; entry++)
		if (settings.undefined & 1U << hp_variable_of(*entry))
			hp_log_note(&settings, *entry,
				    ": undefined value; libhp-preload(7) has the valid ones",
				    (struct hp_text_error){ 0 });
}

static bool is_for_own_process(const char *entry)
{
	enum hp_variable variable = hp_variable_of(entry);

	return variable == HP_VAR_LD_LIB || variable == HP_VAR_LIB || variable == HP_VAR_ELF;
}

/* Whether the environment that ends at @end is the kernel's: AT_RANDOM's bytes follow it. */
static bool is_on_stack(char **end)
{
	enum {
		MAX_AUXV_SIZE = 4096
	};

	return getauxval(AT_RANDOM) - (uintptr_t)end < MAX_AUXV_SIZE;
}

/*
 * Go's runtime, and others, find the auxiliary vector right after the environment's NULL. So on the
 * stack that NULL stays where it is, and the environment starts later instead. Code that finds the
 * environment through argv then sees the first variable more than once. For an environment that is
 * not on the stack, this does what unsetenv() does.
 */
static void remove_own_process_variables(void)
{
	char **end = environ, **to = environ;
	size_t nr_removed;

	for (; *end; end++)
		if (!is_for_own_process(*end))
			*to++ = *end;
	nr_removed = end - to;
	if (!nr_removed || to == environ || !is_on_stack(end)) {
		*to = NULL;
		return;
	}
	memmove(environ + nr_removed, environ, (to - environ) * sizeof(*to));
	for (size_t i = 0; i < nr_removed; i++)
		environ[i] = environ[nr_removed];
	environ += nr_removed;
}

/* A section may name the program's own file, or the name that started it, such as a script's. */
static struct hp_values read_conf(struct hp_text_error *error)
{
	long conf = hp_sys(mmap, 0, sizeof(struct hp_conf), PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	static char file[PATH_MAX] HP_BULK;
	const char *names[] = { file, (const char *)getauxval(AT_EXECFN), NULL };

	if (conf < 0)
		return hp_conf_defaults();
	hp_sys(readlinkat, AT_FDCWD, HP_SELF "/exe", file, sizeof(file) - 1);
	return hp_conf_values((struct hp_conf *)conf, HP_CONF_PATH, *file ? names : names + 1,
			      error);
}

const struct hp_settings *hp_preload_read_settings(bool is_host_wide, bool with_environment)
{
	struct hp_text_error error = { 0 };
	struct hp_values values = { 0 };

	if (is_host_wide)
		values = read_conf(&error);
	hp_values_read(&values, with_environment ? environ : NULL);
	hp_settings_make(&settings, &values);
	settings.job = hp_job_read(with_environment ? environ : NULL);
	if (settings.log && (settings.undefined || error.text))
		log_mistakes(&error);
	if (with_environment && !settings.inherit)
		remove_own_process_variables();
	if (!hp_settings_active(&settings) || (with_environment && !keep_strings()))
		return NULL;
	hp_options_load_profile(&settings);
	return &settings;
}
