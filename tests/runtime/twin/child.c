/* A child checks what it inherited, takes steps of its own, and adds both to its parent's trace. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/runtime/twin/twin.h"

#define NR_CHILD_STEPS 24

/*
 * MADV_DONTFORK leaves holes, where the child's next mapping may land. So they are found first and
 * then left alone. The trace has only the first page of each run of like pages.
 */
static void find_holes(struct library *library, unsigned area)
{
	uint8_t previous = 0;

	for (unsigned page = 0; page < nr_pages; page++) {
		struct span span = owned_span(library, area, page, 1);
		uint8_t marks = span.count ? *marks_of(span) & WAS_DONTFORK : 0;

		if (marks && msync(span.addr, page_size, MS_ASYNC)) {
			marks |= ABSENT;
			mark(span, ABSENT);
			self->rights &= ~MAY_UNLOAD;
		}
		if (marks && marks != previous) {
			begin(&span, "is inherited");
			end("%s", marks & ABSENT ? "no" : "yes");
		}
		previous = marks;
	}
}

static bool has_pages_left(const struct library *library)
{
	for (unsigned page = 0; page < NR_AREAS * nr_pages; page++)
		if (owns(library, page / nr_pages, page % nr_pages))
			return true;
	return false;
}

static void read_recent(void)
{
	for (unsigned i = 0; i < NR_RECENT; i++) {
		struct span old = self->recent[i];

		if (old.library)
			step_read(owned_span(old.library, old.area, old.first, old.count));
	}
}

_Noreturn static void be_child(void)
{
	end_call(true);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	self->is_child = true;
	self->random = random_bits();
	/* Another thread may have been inside the loader. Then only dlsym() is sure to work. */
	self->rights &= this_round.has_threads ? 0 : ~MAY_FORK;
	for (unsigned area = 0; area < NR_AREAS; area++) {
		find_holes(self->own, area);
		find_holes(&common, area);
	}
	read_recent();
	step_dlsym(span_at(&common, CODE, 0, 1));
	if (has_pages_left(self->own) && has_pages_left(&common))
		take_steps(NR_CHILD_STEPS);
	if (one_in(8))
		check_pages();
	_exit(0);
}

void step_fork(struct span span)
{
	int status;
	pid_t pid;

	(void)span;
	begin(NULL, "fork");
	pid = fork();
	if (pid == 0)
		be_child();
	if (pid < 0 || waitpid(pid, &status, 0) != pid)
		die("cannot run a child");
	begin(NULL, "wait");
	end("status %#x", status);
}
