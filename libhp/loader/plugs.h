/*
 * The kernel puts a new mapping into the first gap that fits, and the gaps differ from process to
 * process. A plug is an inaccessible mapping that fills one gap. With all gaps plugged, the place
 * of each new library depends only on what is loaded.
 *
 * A plug stays after the load, since the program may have mapped something of its own over it. And
 * it never replaces anything. So to the program it is just one more mapping, as a library would be,
 * and other threads may do what they like meanwhile. It takes address space, but no memory.
 */
#ifndef HP_LOADER_PLUGS_H
#define HP_LOADER_PLUGS_H

#include <stdbool.h>
#include <stddef.h>

/* For all plugs of a process together. */
#define HP_MAX_PLUGS 512
#define HP_MAX_PLUG_BYTES ((size_t)256 << 20)

/*
 * Plugs all gaps, and as much of the open space beyond as it takes for the next mapping of
 * @first_len bytes to start on a 2 MiB boundary. Tells whether it did. It stops at the bounds
 * above, and does nothing where plugs would count against a limit of the program's. Needs the lock.
 */
bool hp_plugs_insert(size_t first_len);

/*
 * Before mlockall(), which counts every mapping against its limit. Removes what is still
 * inaccessible and anonymous where the plugs were. Takes the lock itself.
 */
void hp_plugs_remove(void);

#endif
