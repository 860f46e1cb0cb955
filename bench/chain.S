/*
 * void chain(void): one jump in each 4 KiB of SIZE_MIB of code, a power of two. It does nothing
 * but miss the iTLB, so it shows the most that huge pages can give.
 */
#define NR_PAGES (SIZE_MIB * 256)
/* A full-period generator visits every page, in an order that no prefetcher follows. */
#define NEXT(page) (((page) * 1229 + 1) % NR_PAGES)
/* At the same offset in each page, the jumps would all fall in one set of the cache. */
#define PLACE(page) (.Lfirst + (page) * 4096 + (((page) + (page) / 64) % 64) * 64)

#ifdef __aarch64__
#define JUMP b
#else
#define JUMP jmp
#endif

	.text
	.balign 4096
	.globl chain
	.type chain, %function
chain:
.Lfirst:
	.set .Lpage, 0
	.rept NR_PAGES
	.org PLACE(.Lpage)
	.if NEXT(.Lpage) == 0
	ret
	.else
	JUMP PLACE(NEXT(.Lpage))
	.endif
	.set .Lpage, .Lpage + 1
	.endr
	.size chain, . - chain

	.section .note.GNU-stack, "", %progbits
