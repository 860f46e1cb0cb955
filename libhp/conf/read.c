/* Reading libhp.conf, and picking the values for one program. */
#include "libhp/base/file.h"
#include "libhp/base/sys.h"
#include "libhp/conf/conf.h"
#include "libhp/settings/glob.h"

struct choice {
	struct hp_values values;
	const char *const *programs;
};

static bool read_from(int fd, struct hp_conf *conf, struct hp_text_error *error)
{
	struct stat st;
	long len;

	if (!hp_text_stat(fd, &st, error))
		return false;
	/* Anyone who can write it could make root's processes append a log to any file. */
	if (st.st_uid || st.st_mode & (S_IWGRP | S_IWOTH)) {
		error->text = "it must be root's, and writable by nobody else";
		error->is_untrusted = true;
		return false;
	}
	if (st.st_size > HP_CONF_MAX_SIZE)
		return hp_text_fail(error, 0, "it is larger than 32 KiB");
	len = hp_file_read(fd, conf->text, st.st_size, 0);
	conf->len = len < 0 ? 0 : len;
	return len >= 0 || hp_text_fail(error, len, "it cannot be read");
}

bool hp_conf_read(struct hp_conf *conf, const char *path, struct hp_text_error *error)
{
	int fd = hp_sys_open(AT_FDCWD, path, O_RDONLY);

	*error = (struct hp_text_error){ 0 };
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
				struct hp_text_error *error)
{
	struct choice choice = { hp_conf_defaults(), programs };

	if (hp_conf_read(conf, path, error) && hp_conf_parse(conf, choose, &choice, error))
		return choice.values;
	return hp_conf_defaults();
}
