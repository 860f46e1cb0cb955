/*
 * How much shared memory this user's copies hold. The kernel's counters cannot tell ours from other
 * programs'. So each owner of copies has an entry, which counts for as long as the owner lives.
 * The entries lie behind the histories of waste.h, in the same file.
 */
#ifndef HP_CACHE_LEDGER_H
#define HP_CACHE_LEDGER_H

#include <stddef.h>

#define HP_LASTING_OWNER 1 /* for a directory of images */

/*
 * Notes that the process @owner has @len bytes now, and returns the bytes of all other owners.
 * Without the file that is a very large number.
 */
long hp_ledger_note(int owner, size_t len);

#endif
