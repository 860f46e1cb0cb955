/*
 * The kernel puts a new mapping into the first gap that fits, and the gaps differ from process to
 * process. A plug is an inaccessible mapping that fills one gap while the loader works. With all
 * gaps plugged, the place of each new library depends only on what is loaded.
 *
 * The program believes that those addresses are free. If it mapped over a plug, removing the plug
 * would destroy its mapping. So plugs go in only while the process has one thread. Even then a
 * signal handler or a constructor can run during the load. So each hook on a call that names an
 * address calls hp_plugs_clear() first, which removes all plugs if one is in the way. No plug can
 * appear between that and the call: only this thread could insert one, in a dlopen() from a signal
 * handler, and that removes its plugs before it returns.
 */
#ifndef HP_UNDO_PLUGS_H
#define HP_UNDO_PLUGS_H

#include <stdatomic.h>

#include "libhp/base/span.h"

#define HP_MAX_PLUGS 512

extern __attribute__((visibility("hidden"))) atomic_size_t hp_nr_plugs;

/*
 * Plugs all of @gaps or none. Does nothing while there are plugs already. The caller has blocked
 * signals, and has seen since then that there is no other thread.
 */
void hp_plugs_insert(const struct hp_span *gaps, size_t count);

/*
 * Removes all plugs, and tells whether this thread had inserted them. Without any, it takes no lock
 * and makes no system call.
 */
bool hp_plugs_remove(void);

/*
 * Before a call that may map or unmap the addresses @span. Unless a plug is in the way, it takes no
 * lock and makes no system call.
 */
void hp_plugs_clear(struct hp_span span);

#endif
