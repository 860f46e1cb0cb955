#include "libhp/cache/ledger.h"

#include <limits.h>

#include "libhp/base/span.h"
#include "libhp/base/sys.h"
#include "libhp/cache/waste.h"

#define NR_ENTRIES 509
#define START (HP_HISTORY_SIZE - NR_ENTRIES * sizeof(struct entry))

struct entry {
	int32_t owner;
	uint32_t nr_pages;
};

static bool counts(struct entry entry)
{
	return entry.owner > 0 && entry.nr_pages && hp_sys(kill, entry.owner, 0) != -ESRCH;
}

/* Each owner starts its search at another entry, so that two hardly ever take the same. */
long hp_ledger_note(int owner, size_t len)
{
	struct entry entries[NR_ENTRIES] = { 0 }, own = { owner, len >> HP_HUGE_SHIFT };
	int fd = hp_history_open(), place = -1;
	long nr_pages = 0;
	bool is_noted;

	hp_sys(pread64, fd, entries, sizeof(entries), START);
	for (int step = 0, i = owner % NR_ENTRIES; step < NR_ENTRIES;
	     step++, i = (i + 1) % NR_ENTRIES) {
		if (entries[i].owner != owner && counts(entries[i]))
			nr_pages += entries[i].nr_pages;
		else if (entries[i].owner == owner || place < 0)
			place = i;
	}
	is_noted = place >= 0 &&
		   hp_sys(pwrite64, fd, &own, sizeof(own), START + place * sizeof(own)) > 0;
	hp_sys_close(fd);
	return is_noted ? nr_pages << HP_HUGE_SHIFT : LONG_MAX / 2;
}
