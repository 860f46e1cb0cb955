#include "hugepagectl/profile/sampling/pace.h"

/* In a virtual machine, where each of these leaves the guest. Real hardware is much faster. */
#define SAMPLE_SECONDS 50e-6
#define STEADY_SWITCH_SECONDS 3e-6
#define BURST_SWITCH_SECONDS 7e-6

/* Parts of the job's CPU time. */
#define BUDGET 0.012
#define BUDGET_FOR_STEADY_SWITCHES 0.006
#define MAX_REST 100 /* times the time for which the job was busy, or a burst */

bool pace_is_idle(const struct stretch *stretch)
{
	return stretch->nr_switches < MIN_SWITCHES && stretch->cpu_seconds < stretch->seconds / 2;
}

bool pace_wants_bursts(const struct stretch *stretch)
{
	return stretch->nr_switches >= MIN_SWITCHES &&
	       stretch->nr_switches * STEADY_SWITCH_SECONDS >
		       stretch->cpu_seconds * BUDGET_FOR_STEADY_SWITCHES;
}

double pace_rest_seconds(const struct stretch *stretch)
{
	double each = stretch->frequency > STEADY_HZ ? BURST_SWITCH_SECONDS : STEADY_SWITCH_SECONDS;
	double cost = stretch->cpu_seconds * stretch->frequency * SAMPLE_SECONDS +
		      stretch->nr_switches * each;
	double busy =
		stretch->cpu_seconds < stretch->seconds ? stretch->cpu_seconds : stretch->seconds;
	double allowed = stretch->cpu_seconds * BUDGET;

	if (cost <= allowed)
		return 0;
	return (busy > BURST_SECONDS ? busy : BURST_SECONDS) *
	       (cost < allowed * MAX_REST ? cost / allowed - 1 : MAX_REST);
}
