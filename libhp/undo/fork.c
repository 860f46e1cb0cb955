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
#include <sys/auxv.h>
#include <sys/uio.h>

#include "libhp/base/anon.h"
#include "libhp/base/lock.h"
#include "libhp/base/sys.h"
#include "libhp/undo/replace.h"

#define RETRY_US 100
#define MAX_RETRIES 100000 /* at least 10 s */

static atomic_int nr_holding_off;
static atomic_uintptr_t copies_owner; /* the forking thread */

/* Where memcpy() would raise a signal, this fails. */
static long copy_safely(uintptr_t to, struct hp_span from)
{
	struct iovec local = { (void *)to, hp_span_len(from) };
	struct iovec remote = { (void *)from.start, hp_span_len(from) };

	return hp_sys(process_vm_readv, hp_sys(getpid, 0), &local, 1, &remote, 1, 0);
}

static void fill_copy(struct hp_range *range, struct hp_piece piece, void *context)
{
	uintptr_t to = range->fork_copy + (piece.span.start - range->span.start);
	long done = copy_safely(to, piece.span);

	(void)context;
	/* A seccomp filter may refuse process_vm_readv(). */
	if (done < 0 && done != -EFAULT)
		memcpy((void *)to, (void *)piece.span.start, hp_span_len(piece.span));
}

static bool is_pool_data(const struct hp_range *range)
{
	return range->on_pool && range->goes_by_page;
}

static void make_copies(void *context)
{
	(void)context;
	hp_ranges_foreach(range, HP_EVERYWHERE) {
		long copy = is_pool_data(range) && hp_range_is_live(range) ?
				    hp_anon_map(hp_span_len(range->span)) :
				    -1;

		range->fork_copy = copy < 0 ? 0 : copy;
		if (range->fork_copy)
			hp_pieces_visit(range, HP_EVERYWHERE, fill_copy, NULL);
	}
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

static void use_copy(struct hp_range *range, struct hp_piece piece, void *context)
{
	uintptr_t copy = range->fork_copy + (piece.span.start - range->span.start);

	(void)context;
	if (piece.prot & PROT_READ)
		refresh_copy(piece.span, copy);
	range->on_pool |= !(piece.prot & PROT_READ ? hp_replace_with_copy(piece, copy) :
						     hp_replace_with_anonymous(piece));
}

/* The child has one thread, so nothing else is mapped where it has moved a copy away. */
static void end_copies(void *is_child)
{
	hp_ranges_foreach(range, HP_EVERYWHERE) {
		if (range->fork_copy && *(bool *)is_child && range->on_pool) {
			range->on_pool = false;
			hp_pieces_visit(range, HP_EVERYWHERE, use_copy, NULL);
		}
		if (range->fork_copy)
			hp_sys(munmap, range->fork_copy, hp_span_len(range->span));
		range->fork_copy = 0;
	}
	copies_owner = 0;
}

/* MADV_DONTFORK leaves holes in a child, and what it maps there later is not ours. */
static void give_up_holes(const struct hp_range *range)
{
	size_t page_size = getauxval(AT_PAGESZ);

	if (hp_sys(msync, range->span.start, hp_span_len(range->span), MS_ASYNC) == -ENOMEM)
		for (uintptr_t at = range->span.start; at < range->span.end; at += page_size)
			if (hp_sys(msync, at, page_size, MS_ASYNC))
				hp_range_give_up(range, (struct hp_span){ at, at + page_size });
}

void hp_fork_hold_off(bool holds)
{
	nr_holding_off += holds ? 1 : -1;
}

static void before_fork(void)
{
	hp_ranges_foreach(range, HP_EVERYWHERE) {
		if (!is_pool_data(range))
			continue;
		for (uintptr_t none = 0;
		     !atomic_compare_exchange_weak(&copies_owner, &none, hp_this_thread());
		     none = 0)
			hp_sys_sleep_us(RETRY_US);
		hp_lock_run(make_copies, NULL);
		break;
	}
	for (int i = 0; nr_holding_off > 0 && i < MAX_RETRIES; i++)
		hp_sys_sleep_us(RETRY_US);
}

static void after_fork_in_parent(void)
{
	if (copies_owner && copies_owner == hp_this_thread())
		hp_lock_run(end_copies, &(bool){ false });
}

static void after_fork_in_child(void)
{
	hp_lock_reset();
	if (nr_holding_off)
		nr_holding_off = 0;
	hp_ranges_foreach(range, HP_EVERYWHERE)
		if (range->is_changed)
			give_up_holes(range);
	if (copies_owner)
		hp_lock_run(end_copies, &(bool){ true });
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
