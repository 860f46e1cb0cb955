#include "libhp/undo/restore.h"

#include <stdatomic.h>

#include "libhp/base/proc.h"
#include "libhp/base/sys.h"
#include "libhp/undo/replace.h"
#include "libhp/undo/stale.h"

#define NO_PROTECTION (-1)

/* Goes up before and after each replacement, so it is odd during one. */
static atomic_uint replace_sequence;

/* Under the restore lock, so that no replacement in @span is still under way afterwards. */
void hp_restore_hold_off(struct hp_span span)
{
	struct hp_held_lock held;

	if (!hp_span_len(span)) {
		hp_ranges_claim(span);
		return;
	}
	held = hp_lock_take(HP_RESTORE_LOCK);
	hp_ranges_claim(span);
	hp_lock_drop(held);
}

void hp_restore_await_remap(struct hp_span span)
{
	struct hp_held_lock held;

	if (!hp_ranges_is_claimed(span))
		return;
	held = hp_lock_take(HP_REMAP_LOCK);
	/* A claim that is still there was inherited through fork(), and nobody will end it. */
	hp_ranges_claim((struct hp_span){ 0 });
	hp_lock_drop(held);
}

struct hp_held_lock hp_restore_begin(struct hp_span span)
{
	struct hp_held_lock held = hp_lock_take(HP_RESTORE_LOCK);

	span = hp_span_exterior(span, HP_HUGE_SIZE);
	while (hp_ranges_is_claimed(span)) {
		hp_lock_drop(held);
		hp_restore_await_remap(span);
		held = hp_lock_take(HP_RESTORE_LOCK);
	}
	hp_ranges_verify(span);
	return held;
}

/*
 * The order matters. Hooks in other threads take no lock for a page that is not in the table. So
 * the page must have its flags before the table forgets it, or we could overwrite a flag that such
 * a thread has just changed.
 */
static void leave_table(struct hp_span span)
{
	hp_replace_flags(span);
	hp_ranges_forget(span);
}

static bool move_to_file(const struct hp_range *range)
{
	bool is_done = hp_replace_with_file(range);

	if (is_done)
		leave_table(range->span);
	return is_done;
}

void hp_restore_note_anonymous(struct hp_span pages)
{
	struct hp_range range;

	hp_replace_flags(pages);
	/* BSS was anonymous before the remap too, so it needs no entry. */
	hp_ranges_foreach(range, pages)
		if (!range.file_id)
			hp_ranges_forget(range.span);
	hp_ranges_note_anonymous(pages);
}

/* A write between copying and replacing would be lost. If one is possible, the page stays. */
static void leave_pool_data(struct hp_span page, int prot)
{
	if ((!(prot & PROT_WRITE) || hp_proc_has_no_other_writer()) &&
	    hp_replace_with_anonymous(page, prot))
		hp_restore_note_anonymous(page);
}

/*
 * A pool page can only be replaced as a whole, but an edge (libhp/plan/segment.h) needs two file
 * mappings. So the whole page is first replaced with a copy on small pages, and then each range in
 * it with the file.
 */
static void leave_pool_read_only(struct hp_span page, int prot)
{
	bool acts_like_file = hp_replace_with_memfd(page, prot);
	struct hp_range range;

	if (!acts_like_file && !hp_replace_with_anonymous(page, prot))
		return;
	hp_ranges_foreach(range, page) {
		if (move_to_file(&range))
			continue;
		hp_sys(mprotect, range.span.start, hp_span_len(range.span), range.prot);
		if (acts_like_file)
			leave_table(range.span);
	}
	hp_restore_note_anonymous(page);
}

/* @pages are whole, and on the pool. Where they had one file mapping, they get one again. */
static void leave_pool(struct hp_span pages)
{
	struct hp_range range;

	if (!hp_ranges_first(pages, &range))
		return;
	if (!range.is_data && hp_span_len(range.span) == hp_span_len(pages) && move_to_file(&range))
		return;
	for (uintptr_t at = pages.start; at < pages.end; at += HP_HUGE_SIZE) {
		struct hp_span page = { at, at + HP_HUGE_SIZE };
		struct hp_range part;
		int prot = 0;

		hp_ranges_foreach(part, page)
			prot |= part.prot;
		if (range.is_data)
			leave_pool_data(page, prot);
		else
			leave_pool_read_only(page, prot);
	}
}

/* @keep_prot is a protection that may stay on the pool. */
static bool must_leave_pool(const struct hp_range *range, int keep_prot)
{
	/* The read-only side of an edge is executable while it is on the pool. */
	return range->on_pool && (range->prot != keep_prot || keep_prot == PROT_READ);
}

/*
 * Whether an anonymous copy of code or constants is about to become writable. It must become a
 * private file mapping first, so that MADV_DONTNEED can undo the writes.
 */
static bool must_act_like_file(const struct hp_range *range, int new_prot)
{
	return !range->on_pool && !range->is_data && new_prot != NO_PROTECTION &&
	       new_prot & ~range->prot & PROT_WRITE;
}

static struct hp_held_lock begin_replacement(struct hp_span span)
{
	struct hp_held_lock held = hp_restore_begin(span);

	replace_sequence |= 1;
	return held;
}

static void end_replacement(struct hp_held_lock held)
{
	replace_sequence++;
	hp_lock_drop(held);
}

void hp_restore_for_protect(struct hp_span span, int prot)
{
	struct hp_range range;
	struct hp_held_lock held;
	bool has_work = false;

	hp_ranges_foreach(range, span)
		has_work |= must_leave_pool(&range, prot) || must_act_like_file(&range, prot);
	if (!has_work)
		return;
	held = begin_replacement(span);
	hp_ranges_foreach(range, span) {
		if (must_leave_pool(&range, prot))
			leave_pool(hp_span_exterior(range.span, HP_HUGE_SIZE));
		else if (must_act_like_file(&range, prot) &&
			 (hp_replace_with_file(&range) ||
			  hp_replace_with_memfd(range.span, range.prot)))
			leave_table(range.span);
	}
	end_replacement(held);
}

void hp_restore_all(struct hp_span span)
{
	hp_restore_for_protect(span, NO_PROTECTION);
}

void hp_restore_ends(struct hp_span span)
{
	if (span.start % HP_HUGE_SIZE)
		hp_restore_all((struct hp_span){ span.start, span.start + 1 });
	if (span.end % HP_HUGE_SIZE)
		hp_restore_all((struct hp_span){ span.end - 1, span.end });
}

void hp_restore_for_move(struct hp_span span, bool is_moving)
{
	struct hp_range range;
	struct hp_held_lock held;

	hp_restore_all(span);
	if (!hp_ranges_first(span, &range))
		return;
	held = begin_replacement(span);
	hp_ranges_foreach(range, span)
		if (!range.on_pool && (is_moving || !(range.prot & PROT_WRITE)))
			move_to_file(&range);
	end_replacement(held);
}

unsigned int hp_restore_sequence(void)
{
	return replace_sequence;
}

bool hp_restore_has_raced(unsigned int sequence)
{
	struct hp_held_lock held;

	if (sequence == replace_sequence && sequence % 2 == 0)
		return false;
	/* Waits for the replacement. In a forked child, this ends one that its parent had begun. */
	held = hp_lock_take(HP_RESTORE_LOCK);
	replace_sequence += replace_sequence % 2;
	hp_lock_drop(held);
	return true;
}

struct hp_file hp_restore_open_original(int fd, uint64_t *offset)
{
	struct hp_range range, found = { 0 };
	struct stat st;

	if (!hp_sys_fstat(fd, &st) && (size_t)st.st_blksize == HP_HUGE_SIZE)
		hp_ranges_foreach(range, HP_EVERYWHERE)
			if (range.image_id == hp_inode_id(&st) &&
			    (!found.image_id || range.span.start <= range.image_base + *offset))
				found = range;
	*offset += found.image_base - found.file_base;
	return hp_original_open(&found);
}
