/*
 * Whether a huge page really takes just one entry of the TLB on this machine. It does not when a
 * hypervisor keeps the guest's memory on small pages, and then huge pages gain much less.
 */
#ifndef HUGEPAGECTL_HOST_TLB_REACH_H
#define HUGEPAGECTL_HOST_TLB_REACH_H

#include <jansson.h>

#define TLB_REACH_ROUNDS 5

enum tlb_reach_kind {
	TLB_REACH_UNKNOWN,
	TLB_REACH_FULL,
	TLB_REACH_NONE
};

struct tlb_reach {
	enum tlb_reach_kind kind;
	double ratio;	   /* the time of a load from a huge page over that from small ones, or 0 */
	double code_ratio; /* the same for a jump; 0 where we may not execute our own memory */
	char text[200];	   /* the ratio and its meaning, for users */
};

/* Takes about 10 ms of CPU time. */
struct tlb_reach tlb_reach_probe(void);

/* Follows the chain that starts at @link for a short while, and returns the time. */
typedef double tlb_reach_timer(void *link);

/*
 * The probe on given memory: each side has 2 MiB for each round, aligned to 2 MiB. It makes that
 * executable for @jump_timer, which may be NULL.
 */
struct tlb_reach tlb_reach_measure(char *small, char *huge, tlb_reach_timer *load_timer,
				   tlb_reach_timer *jump_timer);
/* The result for the ratio of the loads in each round, and that of the jumps. Sorts @ratios. */
struct tlb_reach tlb_reach_judge(double ratios[TLB_REACH_ROUNDS], double code_ratio);

/* What a user can expect on such a machine, as a sentence. */
const char *tlb_reach_outlook(enum tlb_reach_kind kind);

json_t *tlb_reach_describe(const struct tlb_reach *reach);

#endif
