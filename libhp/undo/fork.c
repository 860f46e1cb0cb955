/*
 * Writable pool pages are unsafe across fork(). The kernel reserves no pages for the child, so its
 * first write is SIGBUS if the pool is empty. And if the parent writes while the pool is empty, the
 * kernel takes the page away from the child. So the parent copies such data to anonymous memory
 * before the fork, and the child moves that copy into place.
 */
#include "libhp/undo/fork.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/uio.h>

#include "libhp/base/anon.h"
#include "libhp/base/sys.h"
#include "libhp/undo/restore.h"
#include "libhp/undo/stale.h"

#define RETRY_US 100
#define MAX_RETRIES 100000 /* at least 10 s */

static atomic_int nr_holding_off;
static struct {
	struct hp_span span;
	uintptr_t copy;
} copies[HP_MAX_HUGE_PAGES] HP_BULK;
static size_t nr_copies;
static atomic_uintptr_t copies_owner; /* the forking thread */

/* Where memcpy() would raise a signal, this fails. */
static long copy_safely(uintptr_t to, struct hp_span from)
{
	struct iovec local = { (void *)to, hp_span_len(from) };
	struct iovec remote = { (void *)from.start, hp_span_len(from) };

	return hp_sys(process_vm_readv, hp_sys(getpid, 0), &local, 1, &remote, 1, 0);
}

static void make_copy(struct hp_span span)
{
	long copy = hp_anon_map(hp_span_len(span)), done;

	if (copy < 0)
		return;
	done = copy_safely(copy, span);
	/* A seccomp filter may refuse process_vm_readv(). */
	if (done < 0 && done != -EFAULT)
		memcpy((void *)copy, (void *)span.start, hp_span_len(span));
	copies[nr_copies].span = span;
	copies[nr_copies++].copy = copy;
}

static bool is_pool_data(const struct hp_range *range)
{
	return range->on_pool && range->prot & PROT_WRITE && hp_range_is_live(range);
}

static void make_copies(void)
{
	struct hp_held_lock held;
	struct hp_range range;

	for (uintptr_t none = 0;
	     !atomic_compare_exchange_weak(&copies_owner, &none, hp_this_thread()); none = 0)
		hp_sys_sleep_us(RETRY_US);
	held = hp_lock_take(HP_RESTORE_LOCK);
	hp_ranges_foreach(range, HP_EVERYWHERE) {
		/* Where two ranges meet inside a page, it goes with the first. */
		struct hp_span pages = { hp_round_up(range.span.start, HP_HUGE_SIZE),
					 hp_round_up(range.span.end, HP_HUGE_SIZE) };

		if (hp_span_len(pages) && is_pool_data(&range))
			make_copy(pages);
	}
	hp_lock_drop(held);
}

/*
 * The parent's other threads may have written between the copy and the fork, so the child copies
 * again from its own pool pages. But during that read the parent may take a page away and write to
 * it. The only sign is that the page is unreadable afterwards, and then the earlier copy is kept.
 */
static void refresh_copy(struct hp_span span, uintptr_t copy)
{
	long scratch = hp_anon_map(HP_HUGE_SIZE);

	if (scratch < 0)
		return;
	for (uintptr_t page = span.start; page < span.end; page += HP_HUGE_SIZE) {
		long done = copy_safely(scratch, (struct hp_span){ page, page + HP_HUGE_SIZE });

		if (done == (long)HP_HUGE_SIZE && hp_sys_is_readable(page))
			memcpy((void *)(copy + (page - span.start)), (void *)scratch, HP_HUGE_SIZE);
	}
	hp_sys(munmap, scratch, HP_HUGE_SIZE);
}

static void use_copy(struct hp_span span, uintptr_t copy)
{
	struct hp_range range;

	if (hp_ranges_first(span, &range) && is_pool_data(&range)) {
		refresh_copy(span, copy);
		if (!hp_anon_move(copy, span)) {
			hp_restore_note_anonymous(span);
			return;
		}
	}
	hp_sys(munmap, copy, hp_span_len(span));
}

void hp_fork_hold_off(bool holds)
{
	nr_holding_off += holds ? 1 : -1;
}

static void before_fork(void)
{
	if (hp_ranges_had_pool_data())
		make_copies();
	for (int i = 0; nr_holding_off > 0 && i < MAX_RETRIES; i++)
		hp_sys_sleep_us(RETRY_US);
}

static void after_fork_in_parent(void)
{
	if (!copies_owner || copies_owner != hp_this_thread())
		return;
	for (; nr_copies; nr_copies--)
		hp_sys(munmap, copies[nr_copies - 1].copy, hp_span_len(copies[nr_copies - 1].span));
	copies_owner = 0;
}

static void after_fork_in_child(void)
{
	struct hp_held_lock held;

	hp_lock_reset();
	if (nr_holding_off)
		nr_holding_off = 0;
	hp_ranges_note_fork();
	if (!copies_owner)
		return;
	held = hp_lock_take(HP_RESTORE_LOCK);
	for (; nr_copies; nr_copies--)
		use_copy(copies[nr_copies - 1].span, copies[nr_copies - 1].copy);
	copies_owner = 0;
	hp_lock_drop(held);
}

#if defined(__GLIBC__) && defined(HP_IN_PRELOAD)
/* What pthread_atfork() calls. Weak, so that this build can be preloaded on musl and do nothing. */
extern int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
			     void *object) __attribute__((weak));
#endif

bool hp_fork_watch(void)
{
	static atomic_bool is_watching;

	if (atomic_exchange(&is_watching, true))
		return true;
#if defined(__GLIBC__) && defined(HP_IN_PRELOAD)
	is_watching = __register_atfork && !__register_atfork(before_fork, after_fork_in_parent,
							      after_fork_in_child, NULL);
#else
	is_watching = !pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
#endif
	return is_watching;
}
