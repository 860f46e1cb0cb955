/*
 * Follows a chain of loads, each in another small page, first on small pages and then on a huge
 * one. The chain has more pages than the first TLB holds, but it fits the first data cache. So the
 * two times differ by the misses of that TLB alone.
 *
 * A chain of jumps in the same pages comes first. Against the iTLB multihit bug, KVM splits a huge
 * page once it is executed, so loads from a page of data would show a reach that code never gets.
 */
#include "hugepagectl/host/tlb_reach.h"

#include <string.h>

#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/clock.h"
#include "hugepagectl/util/stats.h"
#include "libhp/base/sys.h"
#include "libhp/memory/thp.h"

#define PAGE_BYTES 4096
#define LINE_BYTES 64
/*
 * The links are spread over the whole huge page. AMD's CPUs put four small pages into one entry of
 * the TLB when the hypervisor happens to keep them side by side. A chain over fewer bytes would
 * then fit the TLB, and small pages would look like a huge one.
 */
#define NR_LINKS 256
#define BYTES_PER_LINK (HP_HUGE_SIZE / NR_LINKS)
/* Odd, so that the chain reaches every link. Neighbours are then half of the chain apart. */
#define STRIDE 77
/* A burst is so short that most of them run undisturbed, also on a busy host. */
#define LINKS_PER_BURST 2048
#define NR_BURSTS 40

/* Machines with reach give 0.4 to 0.6, and those without give 1. */
#define MAX_RATIO_WITH_REACH 0.8
#define MIN_RATIO_WITHOUT 0.9
#define MAX_RATIO_WITHOUT 1.15

static void **link_at(char *memory, size_t step)
{
	size_t link = step * STRIDE % NR_LINKS;

	return (void **)(memory + link * BYTES_PER_LINK + link * LINE_BYTES % PAGE_BYTES);
}

/* Each link is a pointer to the next one, and then a jump to that one's jump. The last returns. */
static void make_chain(char *memory)
{
	for (size_t step = 0; step < NR_LINKS; step++) {
		void **link = link_at(memory, step), **next = link_at(memory, step + 1);
		int64_t distance = (char *)next - (char *)link;
		uint64_t code = HP_BY_ARCH((uint64_t)(distance - 5) << 8 | 0xe9,
					   0x14000000 | (distance / 4 & 0x3ffffff));

		*link = next;
		code = step + 1 < NR_LINKS ? code : HP_BY_ARCH(0xc3, 0xd65f03c0);
		memcpy(link + 1, &code, sizeof(code));
		__builtin___clear_cache((char *)link, (char *)(link + 2));
	}
}

static __attribute__((noinline, no_sanitize("address", "undefined"))) double time_jumps(void *link)
{
	double start = hp_now_seconds();

	for (int i = 0; i < LINKS_PER_BURST / NR_LINKS; i++)
		((void (*)(void))((uintptr_t)link + sizeof(link)))();
	return hp_now_seconds() - start;
}

static __attribute__((noinline, no_sanitize("address", "undefined"))) double time_loads(void *link)
{
	double start = hp_now_seconds();

	for (int i = 0; i < LINKS_PER_BURST; i++)
		link = *(void *volatile *)link;
	return hp_now_seconds() - start;
}

/* Two bursts in a row meet the same clock speed and neighbours, and the median skips the rest. */
static double measure_round(char *small, char *huge, tlb_reach_timer *timer)
{
	double ratios[NR_BURSTS];

	for (int i = 0; i < NR_BURSTS; i++) {
		double on_small = timer(small), on_huge = timer(huge);

		ratios[i] = on_small > 0 ? on_huge / on_small : 0;
	}
	return hp_stats_median(ratios, NR_BURSTS);
}

static enum tlb_reach_kind kind_of(double ratio)
{
	if (ratio > 0 && ratio <= MAX_RATIO_WITH_REACH)
		return TLB_REACH_FULL;
	return ratio >= MIN_RATIO_WITHOUT && ratio <= MAX_RATIO_WITHOUT ? TLB_REACH_NONE :
									  TLB_REACH_UNKNOWN;
}

struct tlb_reach tlb_reach_judge(double ratios[TLB_REACH_ROUNDS], double code_ratio)
{
	static const char *const meanings[] = {
		[TLB_REACH_UNKNOWN] =
			"could not tell what huge pages can give here, since the measurements were unclear",
		[TLB_REACH_FULL] = "huge pages have their full effect on this machine",
		[TLB_REACH_NONE] =
			"the hypervisor probably uses small pages for this machine, so expect little gain",
	};
	struct tlb_reach reach = { .ratio = hp_stats_median(ratios, TLB_REACH_ROUNDS),
				   .code_ratio = code_ratio };
	int nr_others = 0;

	reach.kind = kind_of(reach.ratio);
	for (int i = 0; i < TLB_REACH_ROUNDS; i++)
		nr_others += kind_of(ratios[i]) != reach.kind;
	if (nr_others > 1 || (kind_of(code_ratio) && kind_of(code_ratio) != reach.kind))
		reach.kind = TLB_REACH_UNKNOWN;
	snprintf(reach.text, sizeof(reach.text), "%.2f; %s", reach.ratio, meanings[reach.kind]);
	return reach;
}

/*
 * Each round has pages of its own on both sides. A hypervisor may back only some huge pages well,
 * and at some addresses a chain is slow because its lines collide in the cache.
 */
struct tlb_reach tlb_reach_measure(char *small, char *huge, tlb_reach_timer *load_timer,
				   tlb_reach_timer *jump_timer)
{
	double loads[TLB_REACH_ROUNDS], jumps[TLB_REACH_ROUNDS] = { 0 };

	for (size_t i = 0; i < TLB_REACH_ROUNDS; i++, small += HP_HUGE_SIZE, huge += HP_HUGE_SIZE) {
		make_chain(small);
		make_chain(huge);
		if (jump_timer && !mprotect(small, HP_HUGE_SIZE, PROT_READ | PROT_EXEC) &&
		    !mprotect(huge, HP_HUGE_SIZE, PROT_READ | PROT_EXEC))
			jumps[i] = measure_round(small, huge, jump_timer);
		loads[i] = measure_round(small, huge, load_timer);
	}
	return tlb_reach_judge(loads, hp_stats_median(jumps, TLB_REACH_ROUNDS));
}

struct tlb_reach tlb_reach_probe(void)
{
	struct tlb_reach reach = {
		.text = "could not tell, since no transparent huge page of 2 MiB was free to try"
	};
	const size_t len = TLB_REACH_ROUNDS * HP_HUGE_SIZE, room = len + HP_HUGE_SIZE;
	char *area = mmap(NULL, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uintptr_t small = hp_round_up((uintptr_t)area, HP_HUGE_SIZE), huge;

	if (area == MAP_FAILED)
		return reach;
	if (!madvise(area, room, MADV_NOHUGEPAGE) && !hp_thp_map(len, &huge)) {
		reach = tlb_reach_measure((char *)small, (char *)huge, time_loads, time_jumps);
		munmap((void *)huge, len);
	}
	munmap(area, room);
	return reach;
}

const char *tlb_reach_outlook(enum tlb_reach_kind kind)
{
	if (kind == TLB_REACH_FULL)
		return "Expect large programs to take 2 to 8% less time here.";
	if (kind == TLB_REACH_NONE)
		return "Expect builds with clang to gain a few percent here. Long jobs may lose 1 to 3%: use 'run --if-reach'.";
	return "The gain here is unknown; 'hugepagectl bench --live' measures it.";
}

json_t *tlb_reach_describe(const struct tlb_reach *reach)
{
	static const char *const names[] = { "unknown", "full", "none" };

	return cli_must(json_pack("{ss so? so?}", "reach", names[reach->kind], "ratio",
				  reach->ratio > 0 ? json_real(reach->ratio) : NULL, "code_ratio",
				  reach->code_ratio > 0 ? json_real(reach->code_ratio) : NULL));
}
