#include "libhp/cache/copies.h"

#include <sys/file.h>

#include "libhp/base/string.h"
#include "libhp/base/sys.h"
#include "libhp/cache/cache.h"

#define BRIEF_MS 2000
#define MAX_BRIEF 5
#define PAUSE_MS 30000

/* What the memo says. */
struct history {
	uint64_t witness_ms; /* when it made its copy */
	uint32_t witness;
	uint16_t pid_namespace;
	uint16_t nr_brief;
};

static struct history unpack(const struct hp_memo *memo)
{
	uint64_t rest = memo->numbers[1];

	return (struct history){ memo->numbers[0], rest, rest >> 32, rest >> 48 };
}

static void pack(struct history history, struct hp_memo *memo)
{
	memo->numbers[0] = history.witness_ms;
	memo->numbers[1] = history.witness | (uint64_t)history.pid_namespace << 32 |
			   (uint64_t)history.nr_brief << 48;
}

static uint64_t now_ms(void)
{
	struct timespec now = { 0 };

	hp_sys(clock_gettime, CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static bool is_alive(uint32_t pid)
{
	char path[24];
	struct hp_strbuf text = HP_STRBUF(path);
	struct stat st;

	hp_strbuf_add(&text, "/proc/");
	hp_strbuf_number(&text, pid, 10, 1);
	return hp_sys(newfstatat, AT_FDCWD, path, &st, 0) != -ENOENT;
}

/* Containers may share a cache, but cannot see each other's processes. */
static uint16_t pid_namespace(void)
{
	struct stat st = { 0 };

	hp_sys(newfstatat, AT_FDCWD, "/proc/self/ns/pid", &st, 0);
	return st.st_ino;
}

static struct hp_copies read_memo(int cache, uint64_t segment)
{
	struct hp_copies copies = { .memo.dir = cache >= 0 ? cache : hp_cache_open_substitute(),
				    .has_own_dir = cache < 0 };

	if (copies.memo.dir >= 0)
		copies.memo = hp_memo_read(copies.memo.dir, 'c', segment);
	return copies;
}

static bool is_pause(struct history history)
{
	return history.nr_brief >= MAX_BRIEF && now_ms() - history.witness_ms < PAUSE_MS;
}

bool hp_copies_pause(int cache, uint64_t segment)
{
	struct hp_copies copies = read_memo(cache, segment);

	hp_copies_end(&copies, false);
	return is_pause(unpack(&copies.memo));
}

bool hp_copies_begin(struct hp_copies *copies, int cache, uint64_t segment)
{
	struct history old, new = { now_ms(), hp_sys(getpid, 0), pid_namespace(), 0 };

	*copies = read_memo(cache, segment);
	old = unpack(&copies->memo);
	if (copies->memo.dir < 0 || is_pause(old))
		return copies->memo.dir < 0;
	if (old.witness && new.witness_ms - old.witness_ms < BRIEF_MS) {
		/* A process that is its own witness has unloaded the file, or started over. */
		if (old.pid_namespace != new.pid_namespace ||
		    (old.witness != new.witness &&is_alive(old.witness)))
			return true;
		new.nr_brief = old.nr_brief + 1;
	}
	pack(new, &copies->memo);
	copies->is_changed = true;
	return new.nr_brief < MAX_BRIEF;
}

void hp_copies_end(const struct hp_copies *copies, bool has_copied)
{
	if (copies->is_changed && (has_copied || unpack(&copies->memo).nr_brief >= MAX_BRIEF)) {
		hp_memo_write(&copies->memo);
		hp_sys(flock, copies->memo.dir, LOCK_UN);
	}
	if (copies->has_own_dir)
		hp_sys_close(copies->memo.dir);
}
