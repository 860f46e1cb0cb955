#include "libhp/cache/memo.h"

#include "libhp/base/string.h"
#include "libhp/base/sys.h"
#include "libhp/cache/room.h"

#define NR_NAMES 4096

struct hp_memo hp_memo_read(int dir, char topic, uint64_t subject)
{
	struct hp_memo memo = { .dir = dir };
	struct hp_strbuf text = HP_STRBUF(memo.name);
	struct stat st = { 0 };

	hp_strbuf_add(&text, HP_MEMO_PREFIX);
	hp_strbuf_char(&text, topic);
	hp_strbuf_number(&text, hp_hash_mix(subject) % NR_NAMES, 16, 3);
	hp_sys(newfstatat, dir, memo.name, &st, AT_SYMLINK_NOFOLLOW);
	memo.numbers[0] = st.st_atim.tv_sec;
	memo.numbers[1] = st.st_mtim.tv_sec;
	return memo;
}

static long set_numbers(const struct hp_memo *memo)
{
	struct timespec times[2] = { { .tv_sec = (time_t)memo->numbers[0] },
				     { .tv_sec = (time_t)memo->numbers[1] } };

	return hp_sys(utimensat, memo->dir, memo->name, times, AT_SYMLINK_NOFOLLOW);
}

void hp_memo_write(const struct hp_memo *memo)
{
	struct hp_total total;

	if (set_numbers(memo) != -ENOENT)
		return;
	total = hp_total_read(memo->dir);
	hp_sys_close(hp_sys_open(memo->dir, memo->name, O_RDONLY | O_CREAT | O_EXCL));
	hp_total_write(total, 0);
	set_numbers(memo);
}
