#include "bench/slices.h"

#include "bench/keeper.h"

/* Long enough that refilling the CPU's caches is a small part of a turn. */
#define TURN_MILLISECONDS 25

/* Whether the run has ended. If not, it is stopped again. */
static bool take_turn(struct keeper *keeper, struct sliced_run *run, const sigset_t *mask)
{
	if (keeper->pid)
		keeper_continue(keeper);
	else
		run->err = keeper_start(keeper, &run->command, mask);
	if (run->err)
		return true;
	if (!keeper_await(keeper, TURN_MILLISECONDS)) {
		keeper_stop(keeper);
		return false;
	}
	run->err = keeper_finish(keeper, &run->sample);
	return true;
}

/* Ctrl-Z does not reach a run's own process group. So it waits until both runs are stopped. */
static bool take_whole_turn(struct keeper *keeper, struct sliced_run *run)
{
	sigset_t suspend, mask;
	bool has_ended;

	sigemptyset(&suspend);
	sigaddset(&suspend, SIGTSTP);
	sigprocmask(SIG_BLOCK, &suspend, &mask);
	has_ended = take_turn(keeper, run, &mask);
	sigprocmask(SIG_SETMASK, &mask, NULL);
	return has_ended;
}

/* The run that is left alone is still stopped after each turn, so that its turns cost the same. */
void slices_run(struct sliced_run runs[2])
{
	struct keeper keepers[2] = { 0 };
	bool has_ended[2] = { false, false };

	for (size_t i = 0; i < 2; i++)
		runs[i] = (struct sliced_run){ .command = runs[i].command };
	for (size_t i = 0; !has_ended[0] || !has_ended[1]; i = 1 - i) {
		if (has_ended[i])
			continue;
		has_ended[i] = take_whole_turn(&keepers[i], &runs[i]);
		if (runs[i].err || runs[i].sample.status) {
			keeper_abort(&keepers[1 - i]);
			return;
		}
	}
}
