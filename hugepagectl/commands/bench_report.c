#include "hugepagectl/commands/bench_report.h"

#include <math.h>

#include "hugepagectl/cli/cli.h"
#include "hugepagectl/measure/stats.h"
#include "libhp/format/format.h"

static double number(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

static bool is_known(const json_t *side, const char *key)
{
	return json_is_number(json_object_get(side, key));
}

static void print_side(const char *name, const json_t *side)
{
	double seconds = number(side, "seconds");

	if (seconds < 1)
		printf("%-8s  %8.3f ms", name, seconds * 1000);
	else
		printf("%-8s  %8.3f s ", name, seconds);
	if (is_known(side, "itlb_misses"))
		printf("  %12.0f", number(side, "itlb_misses"));
	else
		printf("  %12s", "no counter");
	if (is_known(side, "huge_bytes"))
		printf("  %s of %s\n", hp_format_size(cli_int(side, "huge_bytes")).text,
		       hp_format_size(cli_int(side, "code_bytes")).text);
	else
		puts("  unknown");
}

static void print_verdict(const json_t *result)
{
	struct hp_estimate ratio = { number(result, "ratio"), number(result, "ratio_low"),
				     number(result, "ratio_high") };
	enum hp_verdict verdict = hp_stats_verdict(ratio);

	printf("Ratio:    %.3f (95%% interval %.3f to %.3f, %lld pairs)\n", ratio.median, ratio.low,
	       ratio.high, cli_int(result, "pairs"));
	printf("Verdict:  %s", hp_verdict_name(verdict));
	if (verdict == HP_NO_DIFFERENCE)
		puts("; more pairs (-n) on an idle machine narrow the interval");
	else
		printf("; the huge side takes %.1f%% %s time\n", fabs(ratio.median - 1) * 100,
		       verdict == HP_FASTER ? "less" : "more");
}

void bench_print(const json_t *result)
{
	printf("%-8s  %11s  %12s  %s\n", "SIDE", "MEDIAN TIME", "ITLB MISSES",
	       "CODE ON HUGE PAGES");
	print_side("baseline", json_object_get(result, "baseline"));
	print_side("huge", json_object_get(result, "huge"));
	putchar('\n');
	print_verdict(result);
}

static void warn_of_huge_baseline(const json_t *baseline)
{
	const json_t *path;
	size_t i;

	cli_warn("the baseline already has %s of code on huge pages, which hides the gain:",
		 hp_format_size(cli_int(baseline, "huge_bytes")).text);
	json_array_foreach(json_object_get(baseline, "huge_files"), i, path)
		cli_warn("  %s", json_string_value(path));
	cli_warn("the page cache keeps a file huge for everyone after a copy or the thp backend;");
	cli_warn(
		"drop it while nothing runs it (dd if=FILE iflag=nocache count=0), and use a pool");
}

bool bench_warn(const json_t *baseline, const json_t *huge)
{
	bool none_huge = is_known(huge, "huge_bytes") && !cli_int(huge, "huge_bytes");
	bool both_huge = cli_int(baseline, "huge_bytes") > 0;

	if (none_huge)
		cli_warn("no code went on huge pages; 'hugepagectl run --report' tells why");
	if (both_huge)
		warn_of_huge_baseline(baseline);
	return none_huge || both_huge;
}
