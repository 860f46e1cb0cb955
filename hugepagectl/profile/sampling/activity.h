/*
 * How much of the time a job really waits. CPU time cannot tell: on a busy host, or under a CPU
 * quota, a job that wants to run all the time gets only a part of it. So we look at its threads.
 */
#ifndef HUGEPAGECTL_PROFILE_SAMPLING_ACTIVITY_H
#define HUGEPAGECTL_PROFILE_SAMPLING_ACTIVITY_H

#include "hugepagectl/proc/process_tree.h"

/* Starts as zeros. The caller frees the threads. */
struct activity {
	struct thread *threads;
	size_t nr_threads;
	double next_look, next_list;
	size_t nr_looks, nr_idle_looks; /* idle: no thread ran, or waited for a CPU */
};

/* Looks at @pid and its descendants, if that is due. */
void activity_look(struct activity *activity, pid_t pid);

/* A fraction from 0 to 1. */
double activity_idle_part(const struct activity *activity);

#endif
