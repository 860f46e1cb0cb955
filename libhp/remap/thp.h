/* Asking the kernel for transparent huge pages, and checking that it gave them. */
#ifndef HP_REMAP_THP_H
#define HP_REMAP_THP_H

#include "libhp/base/span.h"
#include "libhp/plan/reason.h"

/* HP_OK, unless they are switched off or have another size. Needs the remap lock. */
enum hp_reason hp_thp_check(void);

/*
 * @len writable, anonymous bytes at *@addr, with every page present and huge. Otherwise the reason,
 * with nothing left mapped.
 */
enum hp_reason hp_thp_map(size_t len, uintptr_t *addr);

/* A failed collapse can cost as much as a success, and would cost it again at every start. */
#define HP_MAX_FAILURES_IN_A_ROW 3

/* Makes the page cache hold the file's page at @page as a huge one. */
enum hp_reason hp_thp_collapse(uintptr_t page);

#endif
