#include "hugepagectl/bench/common/result.h"

#include <math.h>

#include "hugepagectl/util/cli.h"

/* A guess, for when there is no interval to go by. */
#define USUAL_NR_PAIRS 30

static bool has_interval(const struct result *result)
{
	return result->nr_pairs >= HP_STATS_MIN_VALUES;
}

size_t result_nr_needed(const struct result *result)
{
	return has_interval(result) ? hp_stats_nr_needed(result->ratio, result->nr_pairs) :
				      USUAL_NR_PAIRS;
}

void result_print(const struct result *result, const char *needed)
{
	struct hp_estimate ratio = result->ratio;
	enum hp_verdict verdict = hp_stats_verdict(ratio);

	printf("Machine:  tlb-reach %s\nRatio:    %.3f (", result->reach.text, ratio.median);
	if (has_interval(result))
		printf("95%% interval %.3f to %.3f, %zu pairs)\n", ratio.low, ratio.high,
		       result->nr_pairs);
	else
		printf("no interval from only %zu pair%s)\n", result->nr_pairs,
		       cli_plural(result->nr_pairs));
	printf("Verdict:  %s", hp_verdict_name(verdict));
	if (verdict == HP_NO_DIFFERENCE)
		/* Rounded up, so that the sentence stays true. */
		printf(" larger than %.1f%%\n", ceil(hp_stats_bound(ratio) * 1000) / 10);
	else if (verdict == HP_INCONCLUSIVE)
		printf("; it would take about %s\n", needed);
	else
		printf("; on huge pages the same work takes %.1f%% %s time\n",
		       fabs(ratio.median - 1) * 100, verdict == HP_FASTER ? "less" : "more");
}

/* json_real() gives NULL for an infinite bound, and "o?" turns that into null. */
json_t *result_describe(const struct result *result)
{
	struct hp_estimate ratio = result->ratio;
	enum hp_verdict verdict = hp_stats_verdict(ratio);
	json_t *nr_needed = verdict == HP_INCONCLUSIVE ?
				    json_integer((json_int_t)result_nr_needed(result)) :
				    NULL;

	return cli_must(json_pack("{sI sf so? so? ss so? so? so}", "pairs",
				  (json_int_t)result->nr_pairs, "ratio", ratio.median, "ratio_low",
				  json_real(ratio.low), "ratio_high", json_real(ratio.high),
				  "verdict", hp_verdict_name(verdict), "bound",
				  json_real(hp_stats_bound(ratio)), "pairs_needed", nr_needed,
				  "tlb_reach", tlb_reach_describe(&result->reach)));
}
