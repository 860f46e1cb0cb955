/* Finds the dumps in a file, or in what mpirun, srun or pdsh printed. */
#ifndef HUGEPAGECTL_CHECK_COMPARE_GATHER_H
#define HUGEPAGECTL_CHECK_COMPARE_GATHER_H

#include <jansson.h>
#include <stdbool.h>

/*
 * Appends the dumps in the file @path, or in stdin for NULL, to the array @dumps, in the order of
 * their last lines. Each gets a "source": the launcher's label, or else the file's name. Lines with
 * different labels may alternate, and a launcher may split a long one.
 *
 * Clears *@is_complete if a label gave other lines and no dump, as a host does whose dump has
 * failed. Returns 0, or EXIT_ERROR after a message.
 */
int hp_gather(const char *path, json_t *dumps, bool *is_complete);

#endif
