#include "hugepagectl/spawn/locate.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hugepagectl/util/cli.h"
#include "libhp/base/hash.h"
#include "libhp/base/span.h"
#include "libhp/cache/cache.h"

#ifndef HP_LIBDIR_FROM_BIN
#define HP_LIBDIR_FROM_BIN "../lib"
#endif

#define LOADER_SPECIALS " :$"

/* The last place is for `pip install --target`, which drops lib. */
const char *locate_preload(void)
{
	static const char *const places[] = { "../lib", HP_LIBDIR_FROM_BIN, "../libexec/libhp" };
	const char *directory = cli_own_directory();
	char *path;

	for (size_t i = 0; directory && i < HP_ARRAY_SIZE(places); i++)
		if ((path = realpath(cli_format("%s%s/" PRELOAD_NAME, directory, places[i]), NULL)))
			return cli_keep(path);
	cli_warn("cannot find " PRELOAD_NAME " in %s beside this program; is /proc mounted?",
		 HP_LIBDIR_FROM_BIN);
	return NULL;
}

const char *locate_closed(const char *path)
{
	char *part = path && !geteuid() ? realpath(path, NULL) : NULL;
	const char *closed = NULL;
	struct stat st;

	for (; part && *part; *strrchr(part, '/') = '\0')
		if (!stat(part, &st) &&
		    !(st.st_mode & (S_ISDIR(st.st_mode) ? S_IXOTH : S_IROTH | S_IWOTH)))
			closed = cli_format("%s", part);
	free(part);
	return closed;
}

/* Whoever can change a directory on the way to the symlink can put code into the job. */
static bool is_only_ours(const char *directory)
{
	struct stat status;

	return !stat(directory, &status) && hp_cache_is_private(&status, geteuid());
}

/* Makes the directories of @link that lie below its first @home_len bytes. */
static bool make_directories(char *link, size_t home_len)
{
	bool is_fine = true;

	for (char *end = link + home_len; end && is_fine; end = strchr(end + 1, '/')) {
		*end = '\0';
		if (end > link + home_len)
			mkdir(link, 0755);
		is_fine = is_only_ours(link);
		*end = '/';
	}
	return is_fine;
}

/* Every install has a symlink of its own, which never changes. So jobs may start together. */
static const char *link_in_home(const char *path)
{
	const char *home = getenv("HOME");
	struct hp_hash hash = { 0 };
	char *link, target[PATH_MAX];

	if (!home || *home != '/' || strpbrk(home, LOADER_SPECIALS))
		return NULL;
	hp_hash_bytes(&hash, (const unsigned char *)path, strlen(path));
	link = cli_keep(cli_text("%s/.cache/libhp/%016lx/" PRELOAD_NAME, home, hash.low));
	if (!make_directories(link, strlen(home)) || (symlink(path, link) && errno != EEXIST))
		return NULL;
	return realpath(link, target) && strcmp(target, path) == 0 ? link : NULL;
}

const char *locate_preload_for_loader(void)
{
	const char *path = locate_preload(), *link;

	if (!path || !strpbrk(path, LOADER_SPECIALS))
		return path;
	link = link_in_home(path);
	if (!link)
		cli_warn("%s: the loader cannot take a path with a space, ':' or '$', and "
			 "~/.cache/libhp cannot hold a symlink to it; move libhp, or set HOME to a "
			 "directory of yours",
			 path);
	return link;
}
