/*
 * /etc/libhp.conf: the variables' values for the whole host. libhp.conf(5) has the format.
 *
 * The file counts only in host-wide mode, which is when /etc/ld.so.preload loads the runtime under
 * the name HP_HOST_LIBRARY. This code runs inside every process that has large code.
 */
#ifndef HP_CONF_CONF_H
#define HP_CONF_CONF_H

#include "libhp/settings/settings.h"
#include "libhp/text/text.h"

#define HP_CONF_PATH "/etc/libhp.conf"
#define HP_HOST_LIBRARY "libhp-host.so"
#define HP_CONF_MAX_SIZE 32768

struct hp_conf {
	size_t len;
	char text[HP_CONF_MAX_SIZE + 1];
};

/* One NAME=value. The strings lie in the file's text. */
struct hp_conf_entry {
	const char *section; /* its patterns; NULL before the first section */
	enum hp_variable variable;
	const char *value;
};

typedef void hp_conf_visit_fn(const struct hp_conf_entry *entry, void *context);

/*
 * Visits each entry up to the first mistake, and tells whether there was none. It cuts the text
 * into strings, so it works only once for each read. Pure.
 */
bool hp_conf_parse(struct hp_conf *conf, hp_conf_visit_fn *visit, void *context,
		   struct hp_text_error *error);

/* Reads the file at @path, if only root can write it. A missing file is an empty one. */
bool hp_conf_read(struct hp_conf *conf, const char *path, struct hp_text_error *error);

/*
 * The values that hold in host-wide mode before the environment is applied. After a mistake they
 * are as for an empty file. A section counts if it matches one of @programs: paths up to a NULL, or
 * NULL itself. The strings lie in @conf.
 */
struct hp_values hp_conf_values(struct hp_conf *conf, const char *path, const char *const *programs,
				struct hp_text_error *error);

/* What host-wide mode sets without any file. */
static inline struct hp_values hp_conf_defaults(void)
{
	return (struct hp_values){ .of[HP_VAR_BUDGET] = "reserved" };
}

#endif
