/*
 * A process that waits for a command must not hold the command's descriptors: a pipe gives EOF, and
 * a socket or an flock() is released, only when the last copy is closed.
 */
#ifndef HUGEPAGECTL_SPAWN_DESCRIPTORS_H
#define HUGEPAGECTL_SPAWN_DESCRIPTORS_H

#include <stdbool.h>

/*
 * Puts /dev/null on those of 0, 1 and 2 that are closed, so that no file of ours gets the number
 * and receives our messages. Exec closes them again, so the command finds them as they were.
 */
void descriptors_fill_standard(void);

/*
 * Closes what this process inherited, except stderr, stdout if @keep_stdout, and any descriptor of
 * @keep_file, which may be NULL.
 */
void descriptors_close_inherited(bool keep_stdout, const char *keep_file);

#endif
