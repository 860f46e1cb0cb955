#include "libhp/base/lock.h"

#include <signal.h>
#include <stdatomic.h>

#include "libhp/base/sys.h"

#define RETRY_US 100
#define BIT(signal) ((uint64_t)1 << ((signal)-1))

/* The holder's PID. A child made by a raw clone() has another, so it sees the lock as free. */
static atomic_int holders[HP_NR_LOCKS];

struct hp_held_lock hp_lock_take(enum hp_lock lock)
{
	/* The kernel kills a process that raises one of these while it is blocked. */
	uint64_t blocked = ~(BIT(SIGSEGV) | BIT(SIGBUS) | BIT(SIGILL) | BIT(SIGFPE) | BIT(SIGTRAP) |
			     BIT(SIGSYS));
	struct hp_held_lock held = { lock, UINT64_MAX };
	int self;

	hp_sys(rt_sigprocmask, SIG_BLOCK, &blocked, &held.signal_mask, sizeof(blocked));
	self = hp_sys(getpid, 0);
	while (atomic_exchange(&holders[lock], self) == self)
		hp_sys_sleep_us(RETRY_US);
	return held;
}

void hp_lock_drop(struct hp_held_lock held)
{
	holders[held.lock] = 0;
	/* SIGKILL can never be blocked, so a mask of all ones means that the call failed. */
	if (held.signal_mask != UINT64_MAX)
		hp_sys(rt_sigprocmask, SIG_SETMASK, &held.signal_mask, 0, sizeof(uint64_t));
}

void hp_lock_reset(void)
{
	for (enum hp_lock lock = 0; lock < HP_NR_LOCKS; lock++)
		if (holders[lock])
			holders[lock] = 0;
}
