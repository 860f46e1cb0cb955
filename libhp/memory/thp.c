#include "libhp/memory/thp.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "libhp/base/anon.h"
#include "libhp/base/proc.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"

#define LARGEST_BASE_PAGE 65536
#define MAX_TRIES 5 /* of a collapse, while something else holds a page for a moment */
#define RETRY_US 1000
#define SWITCHES_US 100000

static bool has_run_out;

bool hp_thp_has_run_out(void)
{
	return has_run_out;
}

void hp_thp_note_run_out(void)
{
	has_run_out = true;
}

/* Copies the word in brackets, unless it is "inherit". */
static void read_choice(int dir, const char *name, char word[8])
{
	int fd = hp_sys_open(dir, name, O_RDONLY);
	char line[96] = "", *choice;

	hp_sys(read, fd, line, sizeof(line) - 1);
	hp_sys_close(fd);
	*strchrnul(line, ']') = '\0';
	choice = strchrnul(line, '[');
	if (*choice++ && strcmp(choice, "inherit") != 0)
		hp_strbuf_add(&(struct hp_strbuf){ word, 8, 0 }, choice);
}

struct hp_thp_switches hp_thp_read_switches(const char *sysfs)
{
	int dir = hp_sys_open(AT_FDCWD, sysfs, O_PATH | O_DIRECTORY);
	struct hp_thp_switches switches = { .page_size =
						    hp_proc_field_at(dir, "hpage_pmd_size", "") };
	char shmem[8] = "";

	read_choice(dir, "enabled", switches.enabled);
	/* From Linux 6.8, each size can override that. */
	read_choice(dir, "hugepages-2048kB/enabled", switches.enabled);
	read_choice(dir, "shmem_enabled", shmem);
	switches.is_shmem_denied = !strcmp(shmem, "deny");
	hp_sys_close(dir);
	return switches;
}

const struct hp_thp_switches *hp_thp_switches(void)
{
	static struct hp_thp_switches switches;
	static int64_t valid_until_us;
	int64_t now_us = hp_sys_now_us(CLOCK_MONOTONIC);

	if (!now_us || now_us >= valid_until_us) {
		switches = hp_thp_read_switches(HP_THP_SYSFS);
		valid_until_us = now_us + SWITCHES_US;
	}
	return &switches;
}

enum hp_reason hp_thp_check(void)
{
	const struct hp_thp_switches *switches = hp_thp_switches();

	if (!strcmp(switches->enabled, "never"))
		return HP_THP_OFF;
	if (hp_sys(prctl, PR_GET_THP_DISABLE) == 1)
		return HP_THP_DISABLED;
	return switches->page_size < 0 || switches->page_size == (long)HP_HUGE_SIZE ?
		       HP_OK :
		       HP_THP_UNSUPPORTED;
}

/*
 * mincore() would be simpler, but systemd's usual seccomp filter for services kills a process that
 * calls it. AddressSanitizer is off here, because a fault in its own memory would count too.
 */
static __attribute__((noinline, no_sanitize_address)) bool faults_when_written(uintptr_t addr)
{
	struct rusage before = { 0 }, after = { 0 };
	long err = hp_sys(getrusage, RUSAGE_THREAD, &before);

	*(volatile char *)addr = 0;
	return err || hp_sys(getrusage, RUSAGE_THREAD, &after) ||
	       after.ru_minflt != before.ru_minflt;
}

/* Only a huge page makes the far end present when the near end is written. */
static bool fault_in_huge(uintptr_t page)
{
	/* The first call also brings the function's own code in, which would count as a fault. */
	faults_when_written(page);
	return !faults_when_written(page + HP_HUGE_SIZE - LARGEST_BASE_PAGE);
}

/* NUMA balancing can protect the page between the two writes, and then both fault. */
static bool try_twice(uintptr_t page)
{
	return fault_in_huge(page) ||
	       (!hp_sys(madvise, page, HP_HUGE_SIZE, MADV_DONTNEED) && fault_in_huge(page));
}

enum hp_reason hp_thp_map(size_t len, uintptr_t *addr)
{
	long start = hp_anon_map(len);
	enum hp_reason reason;

	if (start < 0)
		return HP_REFUSED;
	for (size_t done = 0; done < len; done += HP_HUGE_SIZE) {
		if (!has_run_out && try_twice(start + done))
			continue;
		hp_sys(munmap, start, len);
		reason = hp_thp_check();
		has_run_out |= !reason;
		return reason ? reason : HP_THP_SHORT;
	}
	*addr = start;
	return HP_OK;
}

/*
 * The read makes a page table, without which older kernels, such as 6.1, refuse. It also waits for
 * a collapse that is under way: another process's, or that of khugepaged, which our advice wakes.
 */
static long read_and_collapse(struct hp_span pages)
{
	for (uintptr_t page = pages.start; page < pages.end; page += HP_HUGE_SIZE)
		hp_sys(madvise, page, 1, MADV_POPULATE_READ);
	return hp_sys(madvise, pages.start, hp_span_len(pages), MADV_COLLAPSE);
}

/*
 * EINVAL can mean many things, such as pages that are not written to disk yet. But for a range with
 * no whole huge page, it means only that this mapping can never have any.
 */
bool hp_thp_can_collapse(uintptr_t page)
{
	return hp_sys(madvise, page, 1, MADV_COLLAPSE) != -EINVAL;
}

/* MADV_COLLAPSE succeeds only when the pages end up mapped huge, which is the proof. */
enum hp_reason hp_thp_collapse(struct hp_span pages)
{
	long err;

	if (!hp_thp_can_collapse(pages.start))
		return HP_THP_UNSUPPORTED;
	err = read_and_collapse(pages);
	for (int tries = 1; tries < MAX_TRIES && err == -EAGAIN; tries++) {
		hp_sys_sleep_us(RETRY_US);
		err = read_and_collapse(pages);
	}
	has_run_out |= err == -ENOMEM;
	return err ? HP_THP_SHORT : HP_OK;
}

enum hp_reason hp_thp_collapse_file(int fd, uint64_t offset, size_t len, int prot)
{
	long addr = hp_map_aligned(len, prot, MAP_PRIVATE, fd, offset);
	enum hp_reason reason;

	if (addr < 0)
		return HP_REFUSED;
	reason = hp_thp_collapse((struct hp_span){ addr, addr + len });
	hp_sys(munmap, addr, len);
	return reason;
}
