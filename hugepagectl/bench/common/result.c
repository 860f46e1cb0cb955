#include "hugepagectl/bench/common/result.h"

#include <math.h>

#include "hugepagectl/util/cli.h"

/* A guess, for when there is no interval to go by. */
#define USUAL_NR_PAIRS 30

static const struct ratio *judged(const struct result *result)
{
	return result->is_about_cpu ? &result->cpu : &result->time;
}

enum hp_verdict result_verdict(const struct result *result)
{
	return result->are_equal ? HP_NO_DIFFERENCE : hp_stats_verdict(judged(result)->estimate);
}

size_t result_nr_needed(const struct result *result)
{
	const struct ratio *ratio = judged(result);

	return ratio->nr_pairs < HP_STATS_MIN_VALUES ?
		       USUAL_NR_PAIRS :
		       hp_stats_nr_needed(ratio->estimate, ratio->nr_pairs);
}

static void print_ratio(const char *title, const struct ratio *ratio)
{
	printf("%-10s%.3f (", title, ratio->estimate.median);
	if (ratio->nr_pairs >= HP_STATS_MIN_VALUES)
		printf("95%% interval %.3f to %.3f, %zu pairs)\n", ratio->estimate.low,
		       ratio->estimate.high, ratio->nr_pairs);
	else
		printf("no interval from only %zu pair%s)\n", ratio->nr_pairs,
		       cli_plural(ratio->nr_pairs));
}

void result_print(const struct result *result, const char *needed)
{
	struct hp_estimate ratio = judged(result)->estimate;
	enum hp_verdict verdict = result_verdict(result);

	printf("Machine:  tlb-reach %s\n", result->reach.text);
	print_ratio("Ratio:", &result->time);
	if (result->cpu.nr_pairs)
		print_ratio("CPU time:", &result->cpu);
	printf("Verdict:  %s", hp_verdict_name(verdict));
	if (result->are_equal)
		puts("; run would put no more code on huge pages");
	else if (verdict == HP_NO_DIFFERENCE)
		/* Rounded up, so that the sentence stays true. */
		printf(" larger than %.1f%%\n", hp_stats_bound(ratio) * 100 + 0.05);
	else if (verdict == HP_INCONCLUSIVE)
		printf("; it would take about %s\n", needed);
	else
		printf("; on huge pages the same work takes %.1f%% %s %stime\n",
		       fabs(ratio.median - 1) * 100, verdict == HP_FASTER ? "less" : "more",
		       result->is_about_cpu ? "CPU " : "");
	if (result->is_about_cpu && !result->are_equal)
		puts("          No thread is always busy, as under a fixed load. So this is about CPU time.");
}

/* json_real() gives NULL for an infinite bound, and "o?" turns that into null. */
json_t *ratio_describe(const struct ratio *ratio)
{
	return cli_must(json_pack("{sI sf so? so?}", "pairs", (json_int_t)ratio->nr_pairs, "ratio",
				  ratio->estimate.median, "ratio_low",
				  json_real(ratio->estimate.low), "ratio_high",
				  json_real(ratio->estimate.high)));
}

json_t *result_describe(const struct result *result)
{
	enum hp_verdict verdict = result_verdict(result);
	json_t *root = ratio_describe(&result->time);
	json_t *nr_needed = verdict == HP_INCONCLUSIVE ?
				    json_integer((json_int_t)result_nr_needed(result)) :
				    NULL;

	json_object_update_new(
		root, json_pack("{ss so? so? so}", "verdict", hp_verdict_name(verdict), "bound",
				json_real(hp_stats_bound(judged(result)->estimate)), "pairs_needed",
				nr_needed, "tlb_reach", tlb_reach_describe(&result->reach)));
	return root;
}
