#include "hugepagectl/proc/counter.h"

#include <linux/perf_event.h>
#include <math.h>

#include "libhp/base/sys.h"

const struct hp_event hp_itlb_misses = {
	.type = PERF_TYPE_HW_CACHE,
	.config = PERF_COUNT_HW_CACHE_ITLB | PERF_COUNT_HW_CACHE_OP_READ << 8 |
		  PERF_COUNT_HW_CACHE_RESULT_MISS << 16,
};

int hp_counter_open(const struct hp_event *event, pid_t tid, bool waits_for_exec)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = event->type,
		.config = event->config,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
		.disabled = waits_for_exec,
		.inherit = 1,
		.enable_on_exec = waits_for_exec,
		.exclude_kernel = 1,
		.exclude_hv = 1,
	};

	return syscall(SYS_perf_event_open, &attr, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

/* Scales up, since the kernel rotates events when it has too few hardware counters. */
double hp_counter_read(int counter)
{
	struct {
		uint64_t count, enabled_ns, running_ns;
	} value;

	if (read(counter, &value, sizeof(value)) != sizeof(value) || !value.running_ns)
		return NAN;
	return (double)value.count * (double)value.enabled_ns / (double)value.running_ns;
}

double hp_counter_close(int counter)
{
	double count = hp_counter_read(counter);

	hp_sys_close(counter);
	return count;
}
