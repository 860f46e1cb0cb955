/*
 * The files under HOSTWIDE_DIRECTORY. They are copies that no package owns, so the entry in
 * ld.so.preload stays valid whatever happens to the installation that they came from.
 */
#ifndef HUGEPAGECTL_ENABLE_RUNTIME_H
#define HUGEPAGECTL_ENABLE_RUNTIME_H

#include "hugepagectl/host/hostwide/rootfs.h"

/*
 * Copies @library, which is libhp-preload.so, and tries it on a real process before it replaces an
 * earlier copy. Both return 0, or EXIT_ERROR after a message.
 */
int runtime_install(struct rootfs *rootfs, const char *library);
int runtime_remove(struct rootfs *rootfs);

/* Whether runtime_install() would have nothing to do. */
bool runtime_is_current(const char *root, const char *library);

#endif
