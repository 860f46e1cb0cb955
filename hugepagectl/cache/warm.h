/* Fills the shared images that a program will need, for `cache warm`. */
#ifndef HUGEPAGECTL_CACHE_WARM_H
#define HUGEPAGECTL_CACHE_WARM_H

#include "hugepagectl/plan/plan.h"

/*
 * Makes an image of each shared segment in @plan. Whether they all have one; for each that has
 * none, a warning says why. Root's images of files that everybody can read are for all users.
 */
bool warm_images(const struct hp_settings *settings, const struct plan *plan);

#endif
