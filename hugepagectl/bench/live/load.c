#include "hugepagectl/bench/live/load.h"

#include <sys/param.h>

#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/clock.h"

/* When a member ends, all its time passes to its parent's count of children. */
static double total_seconds(const struct sides *sides)
{
	double sum = sides->is_ours ? thread_stat_read(sides->root, 0).children_seconds : 0;

	for (const struct member *each = sides->members; each < sides->members + sides->nr_members;
	     each++)
		sum += each->cpu_seconds + thread_stat_read(each->pid, 0).children_seconds;
	return sum;
}

void load_begin(struct load *load, struct sides *sides)
{
	*load = (struct load){ .start = hp_now_seconds() };
	for (size_t i = 0; i < sides->nr_members; i++)
		sides->members[i].cpu_seconds = process_cpu_seconds(sides->members[i].pid);
	load->children = -total_seconds(sides);
}

void load_end(struct load *load, struct sides *sides)
{
	double seconds = hp_now_seconds() - load->start;

	for (struct member *each = sides->members; each < sides->members + sides->nr_members;
	     each++) {
		double now = process_cpu_seconds(each->pid);
		double used = MAX(now - each->cpu_seconds, 0) / seconds;

		each->cpu_seconds = now;
		each->load_sum += used;
		each->nr_turns++;
		load->own += used;
		load->astray += each->is_astray ? used : 0;
	}
	load->children = (load->children + total_seconds(sides)) / seconds - load->own;
	load->children = MAX(load->children, 0);
}

double load_of_busiest_thread(const struct sides *sides, struct map *firsts)
{
	struct thread *threads = NULL;
	size_t count = 0, most_ms = 0;

	for (size_t i = 0; i < sides->nr_members; i++)
		process_add_threads(sides->members[i].pid, &threads, &count);
	for (size_t i = 0; i < count; i++) {
		struct thread_stat stat = thread_stat_read(threads[i].pid, threads[i].tid);
		size_t ms = 1 + (size_t)((stat.user_seconds + stat.kernel_seconds) * 1000);
		size_t *first = map_at(firsts, "%d", threads[i].tid);

		*first = *first && *first < ms ? *first : ms;
		most_ms = MAX(most_ms, ms - *first);
	}
	free(threads);
	return (double)most_ms / 1000;
}
