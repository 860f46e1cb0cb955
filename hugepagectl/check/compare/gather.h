/* Finds the dumps in a file, or in what mpirun, srun or pdsh printed. */
#ifndef HUGEPAGECTL_CHECK_COMPARE_GATHER_H
#define HUGEPAGECTL_CHECK_COMPARE_GATHER_H

#include <jansson.h>

#include "hugepagectl/util/input.h"

#define HP_GATHER_MAX_SIZE ((size_t)256 << 20)
#define HP_GATHER_MAX_DEPTH 16
#define HP_GATHER_MAX_STRAYS 10

/* In all of these, a label is the launcher's prefix or empty, and every string is valid UTF-8. */

struct hp_gathered_dump {
	char *host, *label;
	char *file;	  /* that it was found in */
	json_t *settings; /* any JSON object: other releases may know other settings */
};

/* All zeros is an empty list. */
struct hp_dumps {
	struct hp_gathered_dump *items;
	size_t count;
	/* Labels that gave other lines and no dump, as a host does whose dump has failed. */
	size_t nr_failed;
};

/* A line that belongs to no dump. */
struct hp_stray {
	long line;
	char *label, *text;
};

struct hp_strays {
	struct hp_stray first[HP_GATHER_MAX_STRAYS];
	size_t count; /* of all, also those that did not fit */
};

/*
 * Appends the dumps in @file, which is called @name, to @dumps in the order of their last lines,
 * and fills @strays. Lines with different labels may alternate, and a launcher may split a long
 * one. Returns 0, or a negative errno with @error filled when a dump is cut short, damaged or too
 * new. Free both lists in either case.
 */
int hp_gather(FILE *file, const char *name, struct hp_dumps *dumps, struct hp_strays *strays,
	      struct hp_input_error *error);
void hp_dumps_free(struct hp_dumps *dumps);
void hp_strays_free(struct hp_strays *strays);

#endif
