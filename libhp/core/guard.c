#include "libhp/core/guard.h"

#include <signal.h>
#include <stdatomic.h>

#include "libhp/core/sys.h"

#define PAUSE_US 100
#define PAUSES_FOR_A_FORK 1000	  /* at least 0.1 s */
#define PAUSES_FOR_A_REMAP 100000 /* at least 10 s */
#define BIT(signal) ((uint64_t)1 << ((signal)-1))

static atomic_int nr_inside, nr_forking;
/* The holder's process, so that a child made by a raw clone() can tell a dead holder. */
static atomic_int holder;

void hp_guard_enter(void)
{
	nr_inside++;
	for (int i = 0; nr_forking && i < PAUSES_FOR_A_FORK; i++) {
		nr_inside--;
		hp_sys_sleep_us(PAUSE_US);
		nr_inside++;
	}
}

void hp_guard_leave(void)
{
	nr_inside--;
}

static struct hp_guard block_signals(void)
{
	/* The kernel kills a process that raises one of these while it is blocked. */
	uint64_t blocked = ~(BIT(SIGSEGV) | BIT(SIGBUS) | BIT(SIGILL) | BIT(SIGFPE) | BIT(SIGTRAP) |
			     BIT(SIGSYS));
	struct hp_guard guard = { UINT64_MAX };

	hp_sys(rt_sigprocmask, SIG_BLOCK, &blocked, &guard.signal_mask, sizeof(blocked));
	return guard;
}

static void restore_signals(struct hp_guard guard)
{
	/* No mask has SIGKILL, so all ones means that blocking failed. */
	if (guard.signal_mask != UINT64_MAX)
		hp_sys(rt_sigprocmask, SIG_SETMASK, &guard.signal_mask, 0, sizeof(uint64_t));
}

static void acquire(void)
{
	int self = hp_sys(getpid, 0);

	while (atomic_exchange(&holder, self) == self)
		hp_sys_sleep_us(PAUSE_US);
}

struct hp_guard hp_guard_lock(void)
{
	struct hp_guard guard = block_signals();

	acquire();
	return guard;
}

void hp_guard_unlock(struct hp_guard guard)
{
	holder = 0;
	restore_signals(guard);
}

struct hp_guard hp_guard_take(void)
{
	struct hp_guard guard = block_signals();

	hp_guard_enter();
	acquire();
	return guard;
}

void hp_guard_drop(struct hp_guard guard)
{
	holder = 0;
	hp_guard_leave();
	restore_signals(guard);
}

/* A child would inherit the loader's list lock from a thread inside, and glibc never resets it. */
void hp_guard_before_fork(void)
{
	nr_forking++;
	for (int i = 0; nr_inside > 0 && i < PAUSES_FOR_A_REMAP; i++)
		hp_sys_sleep_us(PAUSE_US);
}

void hp_guard_after_fork_in_parent(void)
{
	nr_forking--;
}

void hp_guard_after_fork_in_child(void)
{
	nr_inside = 0;
	nr_forking = 0;
	holder = 0;
}
