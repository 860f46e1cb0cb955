/*
 * Switching host-wide mode on and off. The entry in ld.so.preload comes last and goes first, so it
 * never names a file that is not there. Both return 0, or EXIT_ERROR after a message.
 */
#ifndef HUGEPAGECTL_ENABLE_SWITCH_H
#define HUGEPAGECTL_ENABLE_SWITCH_H

#include "hugepagectl/host/hostwide/rootfs.h"

/* @library is the installed libhp-preload.so. */
int switch_on(struct rootfs *rootfs, const char *library);
int switch_off(struct rootfs *rootfs);

#endif
