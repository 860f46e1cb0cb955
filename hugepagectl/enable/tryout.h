/* Trying the runtime on one process, before all of them get it. */
#ifndef HUGEPAGECTL_ENABLE_TRYOUT_H
#define HUGEPAGECTL_ENABLE_TRYOUT_H

/*
 * Starts the shell of the tree @root with @library preloaded, and sees the runtime answer. Root
 * tries it as an ordinary user too. Where that shell is missing, or we may not chroot(), it takes
 * this system's. Returns 0, or EXIT_ERROR after a message.
 */
int tryout_library(const char *root, const char *library);

#endif
