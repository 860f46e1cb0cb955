/* Finding the gaps in the address space where the kernel could put a new library. */
#ifndef HP_LOADER_GAPS_H
#define HP_LOADER_GAPS_H

#include <stddef.h>

/*
 * Plugs them all, and as much of the open space beyond as it takes for the next mapping of
 * @first_len bytes to start on a 2 MiB boundary. Where plugs could make a call of the program's or
 * the loader's fail, it does nothing.
 */
void hp_gaps_plug(size_t first_len);

#endif
