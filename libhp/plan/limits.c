/*
 * On its file a page costs nothing until it is touched, and on a huge page it always costs its full
 * size. That is worth it for code, but not for large tables that a program hardly reads.
 */
#include "libhp/plan/limits.h"

/* For each segment. Larger constants move only when HUGEPAGE_SEGMENTS names rodata. */
#define MAX_CONSTANTS ((size_t)256 << 20)
/* A larger BSS never moves. */
#define MAX_BSS ((size_t)32 << 20)

static hp_reasons cut(struct hp_segment *segment, struct hp_span hole, enum hp_reason reason)
{
	return hp_extents_cut(&segment->pages, hole) ? HP_REASON_BIT(reason) : 0;
}

/* Linkers for arm64 put constants into the executable segment by default. */
static hp_reasons limit_constants(const struct hp_contents *contents, struct hp_segment *segment)
{
	struct hp_span code = hp_span_common(contents->code, segment->bytes);
	size_t others = hp_span_len(code);

	for (size_t i = 0; i < contents->nr_payloads; i++)
		others += hp_span_len(hp_span_common(contents->payloads[i], segment->bytes));
	if (hp_span_len(segment->bytes) <= others + MAX_CONSTANTS)
		return 0;
	code = hp_span_len(code) ? hp_span_exterior(code, HP_HUGE_SIZE) : (struct hp_span){ 0 };
	return cut(segment, (struct hp_span){ 0, code.start }, HP_TOO_LARGE) |
	       cut(segment, (struct hp_span){ code.end, UINTPTR_MAX }, HP_TOO_LARGE);
}

/* Nobody can tell beforehand how much of its BSS a program will touch. */
static hp_reasons limit_bss(struct hp_segment *segment)
{
	struct hp_span bss = hp_extents_hull(&segment->pages);

	if (segment->nr_parts)
		bss.start = hp_round_up(segment->parts[0].span.end, HP_HUGE_SIZE);
	return hp_span_len(bss) > MAX_BSS ? cut(segment, bss, HP_LAZY_BSS) : 0;
}

hp_reasons hp_segment_limit(const struct hp_settings *settings, const struct hp_contents *contents,
			    struct hp_segment *segment)
{
	hp_reasons reasons = 0;

	for (size_t i = 0; i < contents->nr_payloads; i++)
		reasons |= cut(segment, contents->payloads[i], HP_GPU_PAYLOAD);
	if (segment->kind == HP_DATA)
		return reasons | limit_bss(segment);
	if (settings->kinds_are_named && settings->kinds & 1U << HP_RODATA)
		return reasons;
	return reasons | limit_constants(contents, segment);
}
