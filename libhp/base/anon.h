/* Anonymous memory on transparent huge pages, filled aside and then moved into place. */
#ifndef HP_BASE_ANON_H
#define HP_BASE_ANON_H

#include "libhp/base/span.h"
#include "libhp/plan/reason.h"

/* @len writable bytes on a 2 MiB boundary, advised to be huge. An address or a negative errno. */
long hp_anon_map(size_t len);

/* The same, with every page present and huge; else the reason, with nothing left mapped. */
enum hp_reason hp_anon_map_huge(size_t len, uintptr_t *addr);

/* Replaces @to with the pages at @from in one step. 0 or a negative errno. */
long hp_anon_move(uintptr_t from, struct hp_span to);

/* Whether the administrator, or prctl(), has switched transparent huge pages off. */
bool hp_thp_is_off(void);
/* False where they have another size, as with 64 KiB base pages. */
bool hp_thp_is_2mib(void);

#endif
