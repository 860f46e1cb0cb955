/* The text of `hugepagectl status PID`. */
#ifndef HUGEPAGECTL_STATUS_STATUS_SHOW_H
#define HUGEPAGECTL_STATUS_STATUS_SHOW_H

#include "hugepagectl/status/status.h"

/* One process file by file; several with a line for each process and for each large file. */
void status_show(const struct status *status);

#endif
