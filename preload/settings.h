/* The settings of this process: libhp.conf in host-wide mode, and then the environment. */
#ifndef HP_PRELOAD_SETTINGS_H
#define HP_PRELOAD_SETTINGS_H

#include "libhp/settings/settings.h"

/*
 * Call it only once. NULL when nothing is selected. @with_environment is allowed only at the start,
 * because later another thread may be changing the environment.
 */
const struct hp_settings *hp_preload_read_settings(bool is_host_wide, bool with_environment);

#endif
