#include "hugepagectl/profile/sampling/activity.h"

#include <stdlib.h>

#include "hugepagectl/util/clock.h"

#define LOOK_SECONDS 0.04
/* The search for new threads reads all of /proc. The next one waits so many times as long. */
#define LIST_DELAY_FACTOR 20

static bool has_runnable(const struct activity *activity)
{
	for (size_t i = 0; i < activity->nr_threads; i++)
		if (thread_state(activity->threads[i].pid, activity->threads[i].tid) == 'R')
			return true;
	return false;
}

void activity_look(struct activity *activity, pid_t pid)
{
	double start = hp_now_seconds();
	bool is_active;

	if (start < activity->next_look)
		return;
	is_active = has_runnable(activity);
	if (!is_active && start >= activity->next_list) {
		free(activity->threads);
		activity->nr_threads = process_tree_threads(pid, &activity->threads);
		activity->next_list = start + LIST_DELAY_FACTOR * (hp_now_seconds() - start);
		is_active = has_runnable(activity);
	}
	activity->nr_looks++;
	activity->nr_idle_looks += !is_active;
	activity->next_look = start + LOOK_SECONDS;
}

double activity_idle_part(const struct activity *activity)
{
	return activity->nr_looks ? (double)activity->nr_idle_looks / (double)activity->nr_looks :
				    1;
}
