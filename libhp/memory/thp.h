/* Asking the kernel for transparent huge pages, and checking that it gave them. */
#ifndef HP_MEMORY_THP_H
#define HP_MEMORY_THP_H

#include "libhp/base/span.h"
#include "libhp/plan/reason.h"

#define HP_THP_SYSFS "/sys/kernel/mm/transparent_hugepage"

/* What the administrator has chosen for transparent huge pages of 2 MiB. */
struct hp_thp_switches {
	char enabled[8]; /* always, madvise or never; empty when it cannot be read */
	bool is_shmem_denied;
	long page_size; /* 512 MiB with base pages of 64 KiB; negative when it cannot be read */
};

/* Reads them from the directory @sysfs, which is usually HP_THP_SYSFS. */
struct hp_thp_switches hp_thp_read_switches(const char *sysfs);
/* This host's, read again at most ten times a second. Needs the lock. */
const struct hp_thp_switches *hp_thp_switches(void);

/* HP_OK, unless they are switched off or have another size. Needs the lock. */
enum hp_reason hp_thp_check(void);

/*
 * @len writable, anonymous bytes at *@addr, with every page present and huge. Otherwise the reason,
 * with nothing left mapped.
 */
enum hp_reason hp_thp_map(size_t len, uintptr_t *addr);

/*
 * Whether the kernel has once found no free 2 MiB. It compacts memory in search of them, which is
 * slow and drops other programs' page cache. So after that, this process asks for no more.
 */
bool hp_thp_has_run_out(void);
void hp_thp_note_run_out(void);

/* A failed collapse can cost as much as a success, and would cost it again at every start. */
#define HP_MAX_FAILURES_IN_A_ROW 3

/* Whether the kernel can give huge pages to the mapping at @page at all. */
bool hp_thp_can_collapse(uintptr_t page);

/* Makes the page cache hold a file's pages as huge ones: those that are mapped at @pages. */
enum hp_reason hp_thp_collapse(struct hp_span pages);

/* The same through a mapping of its own, with @prot. */
enum hp_reason hp_thp_collapse_file(int fd, uint64_t offset, size_t len, int prot);

#endif
