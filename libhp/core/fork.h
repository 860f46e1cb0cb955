/* The runtime's fork handlers. */
#ifndef HP_FORK_H
#define HP_FORK_H

#include <stdbool.h>

/* Registers them, once. Without them nothing may be remapped. */
bool hp_fork_watch(void);

#endif
