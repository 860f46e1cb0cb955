/* Remaps the objects that the loader has mapped. Each function takes the lock itself. */
#ifndef HP_SCAN_H
#define HP_SCAN_H

#include "libhp/core/remap.h"

struct hp_scan {
	const struct hp_settings *settings;
	/* Gets every segment's result, under the lock. May be NULL. */
	void (*report)(const struct hp_request *request, const struct hp_result *result,
		       void *context);
	void *context;
};

/*
 * The objects that came since the last call, in time that does not depend on the others. @starting
 * is an address in an object whose constructors the loader is about to run, or 0.
 */
void hp_scan_new(const struct hp_scan *scan, uintptr_t starting);

/* The namespace that dlmopen() made for @handle, if anything was loaded since its last scan. */
void hp_scan_namespace(const struct hp_scan *scan, void *handle);

/* Every object of the first namespace, or only the one that holds @addr if that is not 0. */
void hp_scan_loaded(const struct hp_scan *scan, uintptr_t addr);

#endif
