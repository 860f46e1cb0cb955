#include "libhp/cache/waste.h"

#include <elf.h>
#include <string.h>
#include <sys/auxv.h>

#include "libhp/base/file.h"
#include "libhp/base/proc.h"
#include "libhp/base/sys.h"
#include "libhp/cache/cache.h"

#define MAX_WASTE_US 100000
#define BREAK_EVEN_FACTOR 30  /* a process gains about 1/30 of its time */
#define LONG_LIVED_US 2000000 /* a process that stays so long never counts as short */
#define QUIET_US 2000000      /* after this time without a run, the history is forgotten */
#define MAX_STOP_US 30000000  /* and after this time without copies */

#define NR_HISTORIES 64
#define NR_RECENT 16
#define NR_WORDS 16
#define VARIES 0

/* A hash for each argument. The last one stands for all the rest. */
struct words {
	uint16_t hashes[NR_WORDS];
};

struct recent_copy {
	int64_t break_even_at_us; /* to end before this is waste; 0 for a free entry */
	uint32_t pid, cost_us, segment;
	struct words words;
};

struct history {
	uint64_t program;
	int64_t last_run_us, last_waste_us;
	uint32_t wasted_us;
	struct words common; /* of the runs that wasted that time */
	struct recent_copy recent[NR_RECENT];
};

_Static_assert(NR_HISTORIES * sizeof(struct history) <= HP_HISTORY_SIZE - 4096,
	       "the ledger follows");

/* This process or its job, and the history of its program. */
struct run {
	bool is_job;
	uint64_t program;
	uint32_t pid;
	struct words words;
	int64_t now_us;
	int fd;
	struct history history;
};

/* Returns their number. */
static size_t read_words(const struct hp_job *job, struct words *words)
{
	int fd = job ? hp_proc_open(job->leader, "cmdline", O_RDONLY) :
		       hp_sys_open(AT_FDCWD, HP_SELF "/cmdline", O_RDONLY);
	uint64_t hashes[NR_WORDS] = { 0 };
	unsigned char bytes[512] = { 0 };
	size_t count = 0;

	for (long len; (len = hp_sys(read, fd, bytes, sizeof(bytes))) > 0;) {
		for (long i = 0; i < len; count += !bytes[i++]) {
			uint64_t *hash = &hashes[count < NR_WORDS ? count : NR_WORDS - 1];

			*hash = hp_hash_mix(*hash + bytes[i] + 1);
		}
	}
	hp_sys_close(fd);
	for (size_t i = 0; i < NR_WORDS; i++)
		words->hashes[i] = hashes[i] % UINT16_MAX + 1;
	return count;
}

/* Containers may share the file, but cannot see each other's processes. */
static uint64_t name_program(size_t nr_words, bool is_job)
{
	const Elf64_Phdr *phdr = (const Elf64_Phdr *)getauxval(AT_PHDR);
	struct stat pid_namespace = { 0 };
	struct hp_hash name = { nr_words, is_job };

	hp_sys(newfstatat, AT_FDCWD, HP_SELF "/ns/pid", &pid_namespace, 0);
	hp_hash_add(&name, pid_namespace.st_ino);
	for (size_t i = 0; i < getauxval(AT_PHNUM); i++)
		hp_hash_add(&name, phdr[i].p_memsz);
	return name.low;
}

static size_t place_of(const struct run *run)
{
	return run->program % NR_HISTORIES * sizeof(run->history);
}

static bool is_stopped(const struct history *history)
{
	return history->wasted_us >= MAX_WASTE_US;
}

static bool is_current(const struct run *run)
{
	const struct history *history = &run->history;
	int64_t quiet_us = run->now_us - history->last_run_us;

	return history->program == run->program && quiet_us > -QUIET_US && quiet_us < QUIET_US &&
	       !(is_stopped(history) && run->now_us - history->last_waste_us > MAX_STOP_US);
}

int hp_history_open(void)
{
	int dir = hp_cache_open_history(), fd = -1;

	if (dir >= 0 && hp_file_may_grow_to(HP_HISTORY_SIZE))
		fd = hp_sys_create(dir, HP_HISTORY_FILE, O_RDWR | O_CREAT | O_NOFOLLOW, 0600);
	hp_sys(fchmod, fd, 0600); /* whatever the umask is */
	hp_sys_close(dir);
	return fd;
}

/* Without the file, the history is empty. */
static void open_history(struct run *run, const struct hp_job *job)
{
	*run = (struct run){ .is_job = job,
			     .pid = job ? job->leader : hp_sys(getpid, 0),
			     .now_us = hp_sys_now_us(CLOCK_MONOTONIC),
			     .fd = hp_history_open() };
	run->program = name_program(read_words(job, &run->words), job);
	hp_sys(pread64, run->fd, &run->history, sizeof(run->history), place_of(run));
	if (!is_current(run))
		run->history = (struct history){ .program = run->program };
}

static void close_history(struct run *run)
{
	run->history.last_run_us = run->now_us;
	hp_sys(pwrite64, run->fd, &run->history, sizeof(run->history), place_of(run));
	hp_sys_close(run->fd);
}

/* A process that copies a segment again has unloaded it, or has started over with exec. */
static bool is_gone(const struct run *run, const struct recent_copy *copy, uint32_t segment)
{
	return copy->pid == run->pid ? !run->is_job && copy->segment == segment :
				       hp_sys(kill, copy->pid, 0) == -ESRCH;
}

static void add_waste(struct run *run, const struct recent_copy *copy)
{
	struct history *history = &run->history;

	if (!history->wasted_us)
		history->common = copy->words;
	for (size_t i = 0; i < NR_WORDS; i++)
		if (history->common.hashes[i] != copy->words.hashes[i])
			history->common.hashes[i] = VARIES;
	history->wasted_us += copy->cost_us;
	history->last_waste_us = run->now_us;
}

static void count_waste(struct run *run, uint32_t segment)
{
	for (struct recent_copy *copy = run->history.recent; copy < run->history.recent + NR_RECENT;
	     copy++) {
		if (copy->break_even_at_us > run->now_us && is_gone(run, copy, segment)) {
			add_waste(run, copy);
			copy->break_even_at_us = 0;
		}
	}
}

static bool is_like_the_short_runs(const struct run *run)
{
	for (size_t i = 0; i < NR_WORDS; i++) {
		uint16_t common = run->history.common.hashes[i];

		if (common != VARIES && common != run->words.hashes[i])
			return false;
	}
	return true;
}

bool hp_waste_begin(struct hp_copy *copy)
{
	struct run run;

	if (copy->job && hp_sys_now_us(CLOCK_MONOTONIC) - copy->job->began_us > LONG_LIVED_US)
		copy->segment = 0;
	if (!copy->segment)
		return true;
	open_history(&run, copy->job);
	count_waste(&run, (uint32_t)copy->segment);
	close_history(&run);
	copy->began_us = hp_sys_now_us(CLOCK_MONOTONIC);
	return !is_stopped(&run.history) || !is_like_the_short_runs(&run);
}

void hp_waste_end(const struct hp_copy *copy)
{
	static int64_t spent_us; /* on all copies of this process */
	struct recent_copy *oldest;
	int64_t cost_us, break_even_us;
	struct run run;

	if (!copy->segment)
		return;
	open_history(&run, copy->job);
	cost_us = run.now_us - copy->began_us;
	spent_us += cost_us;
	break_even_us = BREAK_EVEN_FACTOR * spent_us < LONG_LIVED_US ?
				BREAK_EVEN_FACTOR * spent_us :
				LONG_LIVED_US;
	oldest = run.history.recent;
	for (struct recent_copy *each = oldest; each < run.history.recent + NR_RECENT; each++)
		if (each->break_even_at_us < oldest->break_even_at_us)
			oldest = each;
	*oldest = (struct recent_copy){ run.now_us + break_even_us, run.pid, (uint32_t)cost_us,
					(uint32_t)copy->segment, run.words };
	close_history(&run);
}

void hp_waste_forget(void)
{
	int dir = hp_cache_open_history();

	if (dir >= 0)
		hp_sys(unlinkat, dir, HP_HISTORY_FILE, 0);
	hp_sys_close(dir);
}
