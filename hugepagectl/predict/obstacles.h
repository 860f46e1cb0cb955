/* What `run` can tell beforehand; afterwards the command has taken its place. */
#ifndef HUGEPAGECTL_PREDICT_OBSTACLES_H
#define HUGEPAGECTL_PREDICT_OBSTACLES_H

#include "hugepagectl/launch/launch.h"

/* Prints one line when @argv is static or set-id, or will get nothing for want of a pool. */
void obstacles_warn(const struct launch *launch, char *const *argv);

#endif
