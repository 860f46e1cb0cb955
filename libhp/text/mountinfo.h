/* One line of /proc/PID/mountinfo. */
#ifndef HP_TEXT_MOUNTINFO_H
#define HP_TEXT_MOUNTINFO_H

#include <stdbool.h>

/* The strings lie in the line. */
struct hp_mountinfo {
	char *subtree; /* the directory of the filesystem that is seen at path */
	char *path;
	char *options, *type, *super_options;
};

/* Cuts @line into its fields. False when some are missing. */
bool hp_mountinfo_parse(char *line, struct hp_mountinfo *mount);

/* The part of the filesystem's @path that lies below @subtree; NULL when it is not below it. */
const char *hp_mountinfo_below(const char *subtree, const char *path);

#endif
