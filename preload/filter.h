/* What has to happen before the program adds a seccomp filter. See libhp/loader/sandbox.h. */
#ifndef HP_PRELOAD_FILTER_H
#define HP_PRELOAD_FILTER_H

/* Keeps errno. */
void hp_preload_before_filter(void);

#endif
