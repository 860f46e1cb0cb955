#include "libhp/settings/glob.h"
#include "libhp/base/span.h"
#include "libhp/settings/words.h"

#include <string.h>

/* Matches the set that opens at @glob. Returns its end, or NULL when it never closes. */
static const char *match_set(const char *glob, const char *end, unsigned char c, bool *matched)
{
	bool negated = ++glob < end && (*glob == '!' || *glob == '^'), found = false;
	const char *first = glob + negated;

	for (glob = first; glob < end && (*glob != ']' || glob == first); glob++) {
		unsigned char low = *glob, high = low;

		if (end - glob > 2 && glob[1] == '-' && glob[2] != ']') {
			glob += 2;
			high = *glob;
		}
		found |= low <= c && c <= high;
	}
	*matched = found != negated;
	return glob < end ? glob + 1 : NULL;
}

/* Matches one element against @c. Returns the next element, or NULL. */
static const char *match_one(const char *glob, const char *end, char c)
{
	const char *next;
	bool matched;

	if (glob == end)
		return NULL;
	if (*glob == '?')
		return glob + 1;
	next = *glob == '[' ? match_set(glob, end, c, &matched) : NULL;
	if (next)
		return matched ? next : NULL;
	if (*glob == '\\' && glob + 1 < end)
		glob++;
	return *glob == c ? glob + 1 : NULL;
}

/* Only the last star ever needs to take more, so no pattern takes exponential time. */
static bool match(const char *glob, const char *end, const char *text)
{
	const char *after_star = NULL, *star_text = NULL;

	for (;;) {
		if (glob < end && *glob == '*') {
			after_star = ++glob;
			star_text = text;
			continue;
		}
		if (!*text)
			return glob == end;
		glob = match_one(glob, end, *text++);
		if (glob)
			continue;
		if (!after_star)
			return false;
		glob = after_star;
		text = ++star_text;
	}
}

static bool matches_file(struct hp_text glob, const char *path, const char *name)
{
	bool has_slash = false;

	for (const char *c = glob.start; c < glob.end; c++)
		has_slash |= *c == '/';
	return glob.start < glob.end && match(glob.start, glob.end, has_slash ? path : name);
}

/* A name may contain a comma or a blank, so each item is tried whole before it is split. */
static bool any_matches(struct hp_text list, size_t level, const char *path, const char *name)
{
	static const char separators[][4] = { ":\n", ",;", " \t" };

	while (level < HP_ARRAY_SIZE(separators) && list.start < list.end) {
		struct hp_text item = hp_text_take(&list, separators[level]);

		if (matches_file(item, path, name) || any_matches(item, level + 1, path, name))
			return true;
	}
	return false;
}

bool hp_glob_any(const char *globs, const char *path)
{
	const char *name = path;

	for (const char *c = path; *c; c++)
		if (*c == '/')
			name = c + 1;
	return any_matches(hp_text_of(globs), 0, path, name);
}

bool hp_glob_is_valid(const char *globs)
{
	return !*strchrnul(strchrnul(strchrnul(globs, '{'), ','), '}');
}
