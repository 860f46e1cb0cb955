#include "hugepagectl/cache/pick.h"

#include <pwd.h>
#include <stdint.h>
#include <string.h>

#include "hugepagectl/util/cli.h"
#include "libhp/base/string.h"

#define DIGITS "0123456789"
#define MAX_DIGITS 9

bool pick_set_age(const struct cli_option *option, const char *text)
{
	struct pick *pick = option->context;
	static const char units[] = "smhd";
	static const long seconds[] = { 1, 60, 3600, 86400 };
	size_t len = strspn(text, DIGITS);
	const char *unit = text[len] && !text[len + 1] ? strchr(units, text[len]) : NULL;

	pick->has_age = len && len <= MAX_DIGITS && unit;
	if (pick->has_age)
		pick->min_age_seconds = strtol(text, NULL, 10) * seconds[unit - units];
	else
		cli_warn("--older-than takes a number and s, m, h or d, such as 12h, not '%s'",
			 text);
	return pick->has_age;
}

bool pick_set_user(const struct cli_option *option, const char *text)
{
	struct pick *pick = option->context;
	const struct passwd *account = getpwnam(text);
	long number = 0;

	if (!account && text[strspn(text, DIGITS)]) {
		cli_warn("--user: there is no user '%s'; give a name or a number", text);
		return false;
	}
	pick->has_user = account || cli_parse_number("--user", text, 0, UINT32_MAX, &number);
	pick->user = account ? account->pw_uid : (uid_t)number;
	return pick->has_user;
}

static bool has_files(const struct pick *pick)
{
	return pick->files && *pick->files;
}

bool pick_is_narrow(const struct pick *pick)
{
	return pick->has_age || pick->has_user || pick->keeps_warmed || has_files(pick);
}

/* The file may be gone by now. A name without a slash means any file of that name. */
static bool is_of_file(const struct hp_image *image, const char *file)
{
	char real[PATH_MAX];
	const char *path = realpath(file, real) ? real : file;

	return hp_image_is_of(image, path) || !strcmp(image->path, path) ||
	       !strcmp(hp_string_base_name(image->library), file);
}

bool pick_has(const struct pick *pick, const struct hp_image *image)
{
	bool is_named = !has_files(pick);

	for (char **file = pick->files; !is_named && *file; file++)
		is_named = is_of_file(image, *file);
	if (pick->has_age &&
	    (image->in_use || time(NULL) - image->last_used < pick->min_age_seconds))
		return false;
	return is_named && (!pick->has_user || image->owner == pick->user) &&
	       !(pick->keeps_warmed && image->is_for_all);
}
