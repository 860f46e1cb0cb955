#include "hugepagectl/profile/sampling/pace.h"

/* In a virtual machine, where each of these needs the hypervisor. Hardware is much faster. */
#define SAMPLE_SECONDS 50e-6
#define STEADY_SWITCH_SECONDS 3e-6
#define BURST_SWITCH_SECONDS 7e-6

/* What sampling may cost, as parts of the job's CPU time. */
#define MAX_COST 0.012
#define MAX_STEADY_SWITCH_COST 0.006
#define MAX_OFF_FACTOR 100 /* times the job's busy time, or times a burst */

bool pace_is_idle(const struct interval *interval)
{
	return interval->nr_switches < MIN_SWITCHES &&
	       interval->cpu_seconds < interval->seconds / 2;
}

bool pace_wants_bursts(const struct interval *interval)
{
	return interval->nr_switches >= MIN_SWITCHES &&
	       interval->nr_switches * STEADY_SWITCH_SECONDS >
		       interval->cpu_seconds * MAX_STEADY_SWITCH_COST;
}

double pace_off_seconds(const struct interval *interval)
{
	double each =
		interval->frequency > STEADY_HZ ? BURST_SWITCH_SECONDS : STEADY_SWITCH_SECONDS;
	double cost = interval->cpu_seconds * interval->frequency * SAMPLE_SECONDS +
		      interval->nr_switches * each;
	double busy = interval->cpu_seconds < interval->seconds ? interval->cpu_seconds :
								  interval->seconds;
	double allowed = interval->cpu_seconds * MAX_COST;

	if (cost <= allowed)
		return 0;
	return (busy > BURST_SECONDS ? busy : BURST_SECONDS) *
	       (cost < allowed * MAX_OFF_FACTOR ? cost / allowed - 1 : MAX_OFF_FACTOR);
}
