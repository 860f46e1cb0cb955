/* Whether the runtime acts in this process. */
#ifndef HP_PRELOAD_START_H
#define HP_PRELOAD_START_H

#include "libhp/loader/scan.h"

/* NULL before the start, and when nothing is selected. It may be deferred: see start.c. */
extern const struct hp_scan *_Atomic hp_preload_scan;
/* Counts the calls of __gmon_start__, which is how an object announces that it was loaded. */
extern _Atomic unsigned int hp_preload_nr_announcements;

/* Reads the variables and remaps the start-up objects, the first time. Keeps errno. */
void hp_preload_start(void);
/* Reads the settings if that was deferred. NULL when nothing is selected. Keeps errno. */
const struct hp_scan *hp_preload_activate(void);

#endif
