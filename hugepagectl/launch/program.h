/* What a program would load, learnt without running it. */
#ifndef HUGEPAGECTL_LAUNCH_PROGRAM_H
#define HUGEPAGECTL_LAUNCH_PROGRAM_H

#include <stdbool.h>
#include <stddef.h>

#include "libhp/plan/reason.h"

struct hp_program {
	char *path;		 /* the ELF file: found in PATH, and for a script its interpreter */
	bool is_main;		 /* a program, not a library */
	enum hp_reason obstacle; /* HP_STATIC or HP_SET_ID when the preload cannot enter it */
	char **libraries;	 /* after hp_program_list(): as the loader names them */
	size_t nr_libraries;
	char *missing; /* after hp_program_list(): the first library that was not found, or NULL */
};

/* Returns 0 or a negative errno: -ENOENT, or -ENOEXEC for what is neither ELF nor a script. */
int hp_program_find(const char *command, struct hp_program *program);
/* Asks this system's loader, never the file's own, for the start-up libraries. */
int hp_program_list(struct hp_program *program);
void hp_program_free(struct hp_program *program);

#endif
