/* The calls that add a seccomp filter. */
#ifndef HP_PRELOAD_FILTER_H
#define HP_PRELOAD_FILTER_H

#include "preload/next.h"

long hp_filter_call(const struct hp_call *call);

#endif
