/* What a program would load, learnt without running it. */
#ifndef HUGEPAGECTL_SPAWN_PROGRAM_H
#define HUGEPAGECTL_SPAWN_PROGRAM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "libhp/plan/reason.h"

struct hp_library {
	char *name; /* as the loader has it */
	uintptr_t address;
};

struct hp_program {
	char *path;		 /* the ELF file: found in PATH, and for a script its interpreter */
	bool is_main;		 /* a program, not a library */
	enum hp_reason obstacle; /* HP_STATIC or HP_SET_ID when the preload cannot enter it */
	/* The rest is set by hp_program_list(). */
	struct hp_library *libraries; /* in the order of loading, without our preload */
	size_t nr_libraries;
	size_t nr_anchored; /* how many of the last ones follow an anchor (libhp/plan/offset.h) */
	char *missing;	    /* the first library that was not found, or NULL */
};

/* Returns 0 or a negative errno: -ENOENT, or -ENOEXEC for what is neither ELF nor a script. */
int hp_program_find(const char *command, struct hp_program *program);
/*
 * Asks this system's loader, never the file's own, for the start-up libraries. Their addresses are
 * those of one run with the library @preload, which may be NULL.
 */
int hp_program_list(struct hp_program *program, const char *preload);

#endif
