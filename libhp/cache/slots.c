#include "libhp/cache/slots.h"

#include "libhp/base/sys.h"
#include "libhp/cache/memo.h"
#include "libhp/cache/room.h"
#include "libhp/cache/walk.h"

/* A slot is refilled at most once in this time, however often the offset changes. */
#define IDLE_SECONDS 60

static bool evict_if_idle(int dir, const char *name, const struct stat *image)
{
	struct timespec now = { 0 };
	struct hp_total total;

	hp_sys(clock_gettime, CLOCK_REALTIME, &now);
	if (now.tv_sec - image->st_mtim.tv_sec < IDLE_SECONDS)
		return false;
	total = hp_total_read(dir);
	if (!hp_cache_evict(dir, name, 0))
		return false;
	hp_total_write(total, -(long)(image->st_size / HP_HUGE_SIZE));
	return true;
}

static bool take_slot(struct hp_memo slot, struct hp_hash key, struct hp_image_type type,
		      bool may_evict)
{
	char name[HP_IMAGE_NAME_SIZE];
	struct stat image = { 0 };

	hp_cache_name_image((struct hp_hash){ slot.numbers[0], slot.numbers[1] }, type, name);
	if (hp_sys(newfstatat, slot.dir, name, &image, AT_SYMLINK_NOFOLLOW) != -ENOENT &&
	    !(may_evict && evict_if_idle(slot.dir, name, &image)))
		return false;
	slot.numbers[0] = key.low;
	slot.numbers[1] = key.high;
	hp_memo_write(&slot);
	return true;
}

bool hp_slots_take(int dir, struct hp_slots slots, struct hp_hash key)
{
	int first = slots.offset == HP_OFFSET_FIXED ? 1 : 0, last = first * HP_MAX_OFFSETS;

	for (int may_evict = 0; may_evict <= 1; may_evict++)
		for (int i = first; i <= last; i++)
			if (take_slot(hp_memo_read(dir, (char)('0' + i), slots.segment), key,
				      slots.type, may_evict))
				return true;
	return false;
}
