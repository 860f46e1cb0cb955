/* Reading a profile into memory of its own, since the runtime may not call malloc(). */
#include "libhp/base/file.h"
#include "libhp/base/sys.h"
#include "libhp/profile/profile.h"

static bool read_into(int fd, struct hp_settings *settings, struct hp_text_error *error)
{
	struct hp_profile *profile;
	struct stat st;
	size_t size;
	long result;

	if (!hp_text_stat(fd, &st, error))
		return false;
	if ((size_t)st.st_size > HP_PROFILE_MAX_SIZE)
		return hp_text_fail(error, 0, "it is larger than 1 MiB");
	size = sizeof(*profile) + st.st_size + 1;
	result = hp_sys(mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (result < 0)
		return hp_text_fail(error, result, "there is no memory for it");
	settings->profile = profile = (struct hp_profile *)result;
	profile->mapped_size = size;
	result = hp_file_read(fd, profile + 1, st.st_size, 0);
	if (result < 0)
		return hp_text_fail(error, result, "it cannot be read");
	return hp_profile_parse(profile, (char *)(profile + 1), result, error);
}

bool hp_profile_load(struct hp_settings *settings, struct hp_text_error *error)
{
	int fd;

	if (!settings->profile_path)
		return true;
	fd = hp_sys_open(AT_FDCWD, settings->profile_path, O_RDONLY);
	settings->has_bad_profile = !read_into(fd, settings, error);
	hp_sys_close(fd);
	if (settings->has_bad_profile) {
		hp_profile_unload(settings);
		settings->leaves_offsets = true;
	}
	return !settings->has_bad_profile;
}

void hp_profile_unload(struct hp_settings *settings)
{
	if (settings->profile)
		hp_sys(munmap, settings->profile, settings->profile->mapped_size);
	settings->profile = NULL;
}
