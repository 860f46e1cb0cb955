/* Finds the dumps in a file, or in what mpirun, srun or pdsh printed. */
#ifndef HUGEPAGECTL_DUMP_GATHER_H
#define HUGEPAGECTL_DUMP_GATHER_H

#include <jansson.h>

#include "hugepagectl/cli/input.h"

#define HP_GATHER_MAX_SIZE ((size_t)256 << 20)
#define HP_GATHER_MAX_DEPTH 16

/*
 * Appends to @found, in the order of their last lines, an object for each dump and for each line
 * that belongs to none. Each has "line", and "label", which is the launcher's prefix or empty; then
 * "dump" or "text". Lines with different labels may alternate, and a launcher may split a long one.
 * Returns 0, or a negative errno with @error filled when a dump is torn, damaged or too new.
 */
int hp_gather(FILE *file, json_t *found, struct hp_input_error *error);

#endif
