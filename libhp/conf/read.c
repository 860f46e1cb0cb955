/* Reading libhp.conf, and picking the values for one program. */
#include "libhp/base/file.h"
#include "libhp/base/sys.h"
#include "libhp/conf/conf.h"
#include "libhp/settings/glob.h"

struct choice {
	struct hp_values values;
	const char *const *programs;
};

static bool fail(struct hp_conf_error *error, long err, const char *text)
{
	*error = (struct hp_conf_error){ .text = text, .err = (int)err };
	return false;
}

static bool read_from(int fd, struct hp_conf *conf, struct hp_conf_error *error)
{
	struct stat st;
	long result = fd < 0 ? fd : hp_sys_fstat(fd, &st);

	if (result)
		return fail(error, result, "it cannot be opened");
	if (!S_ISREG(st.st_mode))
		return fail(error, 0, "it is not a regular file");
	/* Anyone who can write it could make root's processes append a log to any file. */
	if (st.st_uid || st.st_mode & (S_IWGRP | S_IWOTH)) {
		*error = (struct hp_conf_error){
			.text = "it must be root's, and writable by nobody else",
			.is_untrusted = true
		};
		return false;
	}
	if (st.st_size > HP_CONF_MAX_SIZE)
		return fail(error, 0, "it is larger than 32 KiB");
	result = hp_file_read(fd, conf->text, st.st_size, 0);
	if (result < 0)
		return fail(error, result, "it cannot be read");
	conf->len = result;
	return true;
}

bool hp_conf_read(struct hp_conf *conf, const char *path, struct hp_conf_error *error)
{
	int fd = hp_sys_open(AT_FDCWD, path, O_RDONLY);

	*error = (struct hp_conf_error){ 0 };
	conf->len = 0;
	if (fd != -ENOENT)
		read_from(fd, conf, error);
	hp_sys_close(fd);
	return !error->text;
}

static void choose(const struct hp_conf_entry *entry, void *context)
{
	struct choice *choice = context;
	bool counts = !entry->section;

	for (const char *const *each = choice->programs; !counts && each && *each; each++)
		counts = hp_glob_any(entry->section, *each);
	if (counts)
		hp_values_set(&choice->values, entry->variable, entry->value);
}

struct hp_values hp_conf_values(struct hp_conf *conf, const char *path, const char *const *programs,
				struct hp_conf_error *error)
{
	struct choice choice = { hp_conf_defaults(), programs };

	if (hp_conf_read(conf, path, error) && hp_conf_parse(conf, choose, &choice, error))
		return choice.values;
	return hp_conf_defaults();
}
