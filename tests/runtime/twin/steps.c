/* Which step comes next, and which steps may run at the same time. */
#include <pthread.h>

#include "tests/runtime/twin/twin.h"

enum reach {
	PAGES,
	HOLE, /* unmaps pages, and maps them again */
	PROCESS,
};

static const struct kind {
	const char *name; /* for TWIN_SKIP */
	step_fn *take;
	unsigned weight;
	enum reach reach;
	unsigned rights;
} kinds[] = {
	{ "read", step_read, 20, PAGES, 0 },
	{ "write", step_write, 40, PAGES, 0 },
	{ "call", step_call, 30, PAGES, 0 },
	{ "patch", step_patch, 12, PAGES, 0 },
	{ "protect", step_protect, 30, PAGES, 0 },
	{ "map", step_map, 12, PAGES, 0 },
	{ "lock", step_lock, 8, PAGES, 0 },
	{ "unlock", step_unlock, 6, PAGES, 0 },
	{ "refused", step_refused, 6, PAGES, 0 },
	{ "discard", step_discard, 24, PAGES, 0 },
	{ "advise", step_advise, 50, PAGES, 0 },
	{ "posix-advise", step_posix_advise, 6, PAGES, 0 },
	{ "move-onto", step_move_onto, 4, PAGES, 0 },
	{ "unmap", step_unmap, 6, HOLE, 0 },
	{ "move", step_move, 8, HOLE, 0 },
	{ "shrink", step_shrink, 4, HOLE, 0 },
	{ "dlsym", step_dlsym, 8, PROCESS, 0 },
	{ "reopen", step_reopen, 6, PROCESS, MAY_REOPEN },
	{ "bad-open", step_bad_open, 3, PROCESS, MAY_LIST },
	{ "list", step_list, 6, PROCESS, MAY_LIST },
	{ "reload", step_reload, 1, PROCESS, MAY_UNLOAD },
	{ "fork", step_fork, 2, PROCESS, MAY_FORK },
};
#define MAX_WEIGHT 50

/*
 * Any step may map memory, in libc or in the runtime, and be given a hole that another thread has
 * just made. So a step that makes a hole runs alone, apart from the counter.
 */
static pthread_rwlock_t holes = PTHREAD_RWLOCK_INITIALIZER;

static void enter(enum reach reach)
{
	if (self->is_child)
		return;
	if (reach == HOLE)
		pthread_rwlock_wrlock(&holes);
	else
		pthread_rwlock_rdlock(&holes);
}

static void leave(void)
{
	if (!self->is_child)
		pthread_rwlock_unlock(&holes);
}

/* Reading is never left out, so this ends. */
static const struct kind *pick_kind(enum reach max_reach)
{
	for (;;) {
		const struct kind *kind = &ONE_OF(kinds);

		if (below(MAX_WEIGHT) >= kind->weight || kind->reach > max_reach ||
		    kind->rights & ~self->rights)
			continue;
		if (kind->take == step_read ||
		    !(this_round.left_out >> (kind - kinds) & 1 || is_skipped(kind->name)))
			return kind;
	}
}

/* It does not always read, so that the next step also meets pages that are not present. */
static void take(const struct kind *kind, struct library *library)
{
	struct span span = pick_span(library);

	kind->take(span);
	if (kind->reach != PROCESS && one_in(2))
		step_read(span);
}

void take_steps(unsigned count)
{
	while (count--) {
		const struct kind *kind = pick_kind(PROCESS);

		enter(kind->reach);
		take(kind, one_in(2) ? &common : self->own);
		leave();
	}
}

void take_memory_steps(struct library *library, unsigned count)
{
	while (count--)
		take(pick_kind(PAGES), library);
}

/* Makes every other page a mapping of its own, so that thousands are alive at once. */
void split_everywhere(void)
{
	if (is_skipped("split"))
		return;
	enter(PAGES);
	for (unsigned area = 0; area < NR_AREAS; area++) {
		for (unsigned page = 0; page < nr_pages; page += 2) {
			struct span span = owned_span(&common, area, page, 1);

			if (span.count && one_in(8))
				step_map(span);
			else if (span.count)
				call_mprotect(span, area < DATA ? READ_WRITE : PROT_READ);
		}
	}
	leave();
}

void check_pages(void)
{
	read_all(self->own);
	read_all(&common);
}
