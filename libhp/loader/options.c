/* The options of hp.h, as settings. */
#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "libhp/cache/job.h"
#include "libhp/conf/conf.h"
#include "libhp/loader/engine.h"
#include "libhp/profile/profile.h"
#include "libhp/remap/log.h"

/* The caller may have been built against an older or a newer header. */
static int widen(const struct hp_options *options, struct hp_options *known)
{
	*known = (struct hp_options){ 0 };
	if (!options)
		return 0;
	if (options->size < sizeof(options->size))
		return -EINVAL;
	for (size_t at = sizeof(*known); at < options->size; at++)
		if (((const char *)options)[at])
			return -E2BIG;
	memcpy(known, options, options->size < sizeof(*known) ? options->size : sizeof(*known));
	return known->flags & ~(uint64_t)(HP_MARKED_ONLY | HP_EDGES) ? -EINVAL : 0;
}

/* The program has made its own choices, so of host-wide mode only the budget applies. */
static void read_environment(struct hp_settings *settings)
{
	struct hp_values values = { 0 };

	if (hp_linkmap_find_preload(HP_HOST_LIBRARY))
		values = hp_conf_defaults();
	hp_values_read(&values, getauxval(AT_SECURE) ? NULL : environ);
	hp_settings_make(settings, &values);
	settings->job = hp_job_read(getauxval(AT_SECURE) ? NULL : environ);
	if (!settings->kinds_are_named)
		settings->kinds = 1U << HP_CODE;
}

static bool set(struct hp_settings *settings, enum hp_variable variable, const char *value)
{
	return !value || hp_settings_set(settings, variable, value);
}

int hp_options_apply(const struct hp_options *options, struct hp_settings *settings)
{
	struct hp_options known;
	int err = widen(options, &known);

	if (err)
		return err;
	read_environment(settings);
	settings->marked = known.flags & HP_MARKED_ONLY;
	settings->libraries = settings->program = !settings->marked;
	settings->vetoed = false;
	/* A program that asks by itself knows how long it will live. */
	settings->always_copies = true;
	settings->edges |= (known.flags & HP_EDGES) != 0;
	/* Data is briefly missing while it moves to the pool, and it may include libhp's own. */
	settings->data_on_pool = false;
	if (!set(settings, HP_VAR_SEGMENTS, known.segments) ||
	    !set(settings, HP_VAR_BACKEND, known.backends) ||
	    !set(settings, HP_VAR_ONLY, known.only) || !set(settings, HP_VAR_SKIP, known.skip) ||
	    !set(settings, HP_VAR_CACHE, known.cache) ||
	    !set(settings, HP_VAR_PROFILE, known.profile))
		return -EINVAL;
	return 0;
}

void hp_options_load_profile(struct hp_settings *settings)
{
	struct hp_text_error error;

	if (!hp_profile_load(settings, &error))
		hp_log_note(settings, settings->profile_path,
			    ": bad profile, so nothing is remapped: ", error);
}
