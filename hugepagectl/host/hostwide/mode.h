/*
 * Host-wide mode: /etc/ld.so.preload lists the runtime, and /etc/libhp.conf counts. @root is the
 * root directory of another system, or "" for this one.
 */
#ifndef HUGEPAGECTL_HOST_HOSTWIDE_MODE_H
#define HUGEPAGECTL_HOST_HOSTWIDE_MODE_H

#include "libhp/conf/conf.h"

#define HOSTWIDE_LIST "/etc/ld.so.preload"
#define HOSTWIDE_DIRECTORY "/usr/lib/libhp"
/* Each loader replaces $LIB by a name of its own, so 32-bit programs get another file. */
#define HOSTWIDE_ENTRY HOSTWIDE_DIRECTORY "/$LIB/" HP_HOST_LIBRARY
#define HOSTWIDE_COPY_NAME "libhp-preload.so" /* in that directory; the entry leads to it */

bool hostwide_is_on(const char *root);
/* Whether every user can read the list. A loader that cannot ignores it, and says nothing. */
bool hostwide_is_public(const char *root);

/*
 * What libhp.conf sets for every program; no values when the mode is off. Reads the files at the
 * first call for each @root.
 */
struct hp_values hostwide_values(const char *root);
/* With the sections for @names, which end with NULL. */
struct hp_values hostwide_values_for(const char *root, const char *const *names);
/* Visits every entry of libhp.conf, in either mode. @visit may be NULL. False after a mistake. */
bool hostwide_visit_conf(const char *root, hp_conf_visit_fn *visit, void *context,
			 struct hp_text_error *error);

/* The text of ld.so.preload with our entry, or without it. */
const char *hostwide_list_with(const char *text);
const char *hostwide_list_without(const char *text);

/* What `enable` writes to libhp.conf. */
extern const char hostwide_template[];

#endif
