/* The pages of a segment: examples, and properties over seeded random headers. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "libhp/plan/choice.h"

#define MIB ((size_t)1 << 20)
#define PAGE 4096
#define MAX_HEADERS 9
#define NR_ROUNDS 50000

static Elf64_Phdr load(uint32_t flags, uint64_t address, uint64_t size)
{
	return (Elf64_Phdr){ PT_LOAD, flags, address, address, address, size, size, PAGE };
}

static struct hp_segment plan(const Elf64_Phdr *phdr, size_t count, size_t index, bool edges)
{
	struct hp_object object = { .phdr = phdr, .nr_phdr = count, .page_size = PAGE };
	struct hp_segment segment;

	assert_true(hp_segment_describe(&object, index, edges, &segment));
	return segment;
}

static void assert_span(struct hp_span span, uintptr_t start, uintptr_t end)
{
	assert_int_equal(span.start, start);
	assert_int_equal(span.end, end);
}

static void assert_pages(struct hp_extents pages, uintptr_t start, uintptr_t end)
{
	assert_int_equal(pages.count, 1);
	assert_span(pages.spans[0], start, end);
}

static enum hp_reason why_not_on_pool(const struct hp_segment *segment)
{
	struct hp_settings settings = { .nr_backends = 1, .backends = { HP_POOL } };
	hp_reasons reasons = 0;

	hp_backend_choose(&settings, segment, 0, &reasons);
	return hp_reason_first(reasons);
}

static void interior_drops_partial_pages_at_both_ends(void **state)
{
	(void)state;
	assert_span(hp_span_interior((struct hp_span){ 1, 7 * MIB }), 2 * MIB, 6 * MIB);
	assert_span(hp_span_interior((struct hp_span){ MIB, 4 * MIB - 1 }), 0, 0);
	assert_span(hp_span_interior((struct hp_span){ UINTPTR_MAX - MIB, UINTPTR_MAX }), 0, 0);
}

static void the_page_with_the_elf_header_is_not_movable(void **state)
{
	Elf64_Phdr code = load(PF_R | PF_X, 0, 7 * MIB);
	struct hp_segment segment = plan(&code, 1, 0, false);

	(void)state;
	assert_pages(segment.pages, 0, 6 * MIB);
	assert_pages(hp_segment_movable(&segment), 2 * MIB, 6 * MIB);
	code = load(PF_R | PF_X, 0, 3 * MIB);
	segment = plan(&code, 1, 0, false);
	assert_int_equal(why_not_on_pool(&segment), HP_HEADER_PAGE);
}

static void data_starts_after_relro_and_includes_bss(void **state)
{
	Elf64_Phdr phdr[] = { load(PF_R | PF_W, 2 * MIB, 4 * MIB), load(PF_R, 2 * MIB, 3 * MIB) };

	(void)state;
	phdr[1].p_type = PT_GNU_RELRO;
	assert_int_equal(plan(phdr, 2, 0, false).reason, HP_RELRO);
	phdr[0].p_memsz = 9 * MIB;
	assert_pages(plan(phdr, 2, 0, false).pages, 6 * MIB, 10 * MIB);
}

static void edges_reach_into_constants_but_not_into_data_or_gaps(void **state)
{
	Elf64_Phdr phdr[] = { load(PF_R, 2 * MIB, MIB), load(PF_R | PF_X, 3 * MIB, 2 * MIB),
			      load(PF_R, 5 * MIB, MIB) };

	(void)state;
	assert_int_equal(plan(phdr, 3, 1, false).reason, HP_NO_WHOLE_PAGE);
	assert_pages(plan(phdr, 3, 1, true).pages, 2 * MIB, 6 * MIB);
	assert_int_equal(plan(phdr, 3, 1, true).nr_parts, 3);
	phdr[2].p_flags |= PF_W;
	assert_pages(plan(phdr, 3, 1, true).pages, 2 * MIB, 4 * MIB);
	phdr[0] = load(PF_R, 2 * MIB, MIB - PAGE);
	assert_int_equal(plan(phdr, 3, 1, true).reason, HP_NO_WHOLE_PAGE);
}

static void edges_leave_a_library_an_executable_page_of_its_file(void **state)
{
	Elf64_Phdr phdr[] = { load(PF_R, 0, 3 * MIB), load(PF_R | PF_X, 3 * MIB, 3 * MIB + PAGE),
			      load(PF_R, 6 * MIB + PAGE, 3 * MIB) };
	struct hp_segment segment = plan(phdr, 3, 1, true);

	(void)state;
	assert_pages(segment.pages, 2 * MIB, 8 * MIB);
	assert_pages(hp_segment_movable(&segment), 2 * MIB, 6 * MIB);
}

static void a_hole_takes_every_page_that_it_touches(void **state)
{
	struct hp_extents pages;

	(void)state;
	hp_extents_set(&pages, (struct hp_span){ 2 * MIB, 12 * MIB });
	assert_false(hp_extents_cut(&pages, (struct hp_span){ 12 * MIB, UINTPTR_MAX }));
	assert_true(hp_extents_cut(&pages, (struct hp_span){ 6 * MIB - 1, 6 * MIB + 1 }));
	assert_int_equal(pages.count, 2);
	assert_span(pages.spans[0], 2 * MIB, 4 * MIB);
	assert_span(pages.spans[1], 8 * MIB, 12 * MIB);
	assert_int_equal(hp_extents_offset(&pages, 10 * MIB), 4 * MIB);
}

static void a_full_list_gives_pages_up_and_never_keeps_a_hole(void **state)
{
	struct hp_extents pages;

	(void)state;
	hp_extents_set(&pages, (struct hp_span){ 0, 400 * MIB });
	for (uintptr_t at = 2 * MIB; at < 400 * MIB; at += 4 * MIB)
		hp_extents_cut(&pages, (struct hp_span){ at, at + 1 });
	assert_int_equal(pages.count, HP_MAX_EXTENTS);
	hp_extents_foreach(extent, &pages)
		assert_true(extent->start % (4 * MIB) == 0 && hp_span_len(*extent) == 2 * MIB);
}

static void sizes_that_overflow_are_a_bad_header(void **state)
{
	Elf64_Phdr code = load(PF_R | PF_X, 4 * MIB, UINT64_MAX - MIB);

	(void)state;
	assert_int_equal(plan(&code, 1, 0, true).reason, HP_BAD_HEADER);
}

static size_t below(unsigned short *seed, size_t limit)
{
	return limit ? nrand48(seed) % limit : 0;
}

/* As linkers lay files out: ascending, with or without a gap, and with RELRO somewhere. */
static size_t make_headers(unsigned short *seed, size_t page_size, Elf64_Phdr *phdr)
{
	static const uint32_t flags[] = { PF_R, PF_R, PF_R | PF_X, PF_R | PF_W };
	size_t count = 1 + below(seed, MAX_HEADERS - 1), address = 0;

	for (size_t i = 0; i < count; i++) {
		phdr[i] = load(flags[below(seed, 4)], address, 1 + below(seed, 7 * MIB));
		if (phdr[i].p_flags & PF_W)
			phdr[i].p_memsz += below(seed, 5 * MIB);
		address += phdr[i].p_memsz;
		if (below(seed, 3))
			address = hp_round_up(address, page_size);
		if (!below(seed, 4))
			address += below(seed, 3 * MIB);
	}
	phdr[count] = phdr[below(seed, count)];
	phdr[count].p_type = PT_GNU_RELRO;
	phdr[count].p_memsz = below(seed, phdr[count].p_memsz + 1);
	return count + 1;
}

static void check_parts(const struct hp_object *object, const struct hp_segment *segment)
{
	struct hp_span pages = hp_extents_hull(&segment->pages);
	uintptr_t next = pages.start;

	for (size_t i = 0; i < segment->nr_parts; i++) {
		assert_int_equal(segment->parts[i].span.start, next);
		assert_int_equal(segment->parts[i].offset, next - object->bias);
		assert_true(segment->parts[i].prot == segment->prot ||
			    segment->parts[i].prot == PROT_READ);
		next = segment->parts[i].span.end;
	}
	assert_true(segment->kind == HP_DATA ? next <= pages.end : next == pages.end);
}

static void check_segment(const struct hp_object *object, const struct hp_segment *segment,
			  bool edges)
{
	struct hp_span limit = segment->bytes, pages = hp_extents_hull(&segment->pages);

	assert_int_equal(pages.start % HP_HUGE_SIZE, 0);
	assert_int_equal(pages.end % HP_HUGE_SIZE, 0);
	if (edges && segment->kind == HP_CODE)
		limit = hp_span_exterior(limit, HP_HUGE_SIZE);
	assert_true(limit.start <= pages.start && pages.end <= limit.end);
	for (size_t i = 0; i < object->nr_phdr; i++) {
		const Elf64_Phdr *phdr = &object->phdr[i];
		uintptr_t start = object->bias + phdr->p_vaddr;

		if (i != segment->index && (phdr->p_type == PT_GNU_RELRO || phdr->p_flags != PF_R))
			assert_false(hp_span_overlaps(
				pages, (struct hp_span){ start, start + phdr->p_memsz }));
	}
	check_parts(object, segment);
}

static void pages_are_inside_aligned_disjoint_and_never_relro(void **state)
{
	unsigned short seed[3] = { 1, 2, 3 };
	size_t nr_planned = 0, nr_edges = 0;

	(void)state;
	for (int round = 0; round < NR_ROUNDS; round++) {
		Elf64_Phdr phdr[MAX_HEADERS];
		struct hp_object object = { .phdr = phdr, .page_size = round % 3 ? PAGE : 65536 };
		struct hp_segment segment;
		uintptr_t taken = 0;

		object.nr_phdr = make_headers(seed, object.page_size, phdr);
		object.bias = below(seed, 1 << 20) * object.page_size;
		for (size_t i = 0; i < object.nr_phdr; i++) {
			if (!hp_segment_describe(&object, i, round % 2, &segment) || segment.reason)
				continue;
			check_segment(&object, &segment, round % 2);
			assert_true(hp_extents_hull(&segment.pages).start >= taken);
			taken = hp_extents_hull(&segment.pages).end;
			nr_planned++;
			nr_edges += segment.nr_parts > 1;
		}
	}
	assert_true(nr_planned > NR_ROUNDS && nr_edges > NR_ROUNDS / 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(interior_drops_partial_pages_at_both_ends),
		cmocka_unit_test(the_page_with_the_elf_header_is_not_movable),
		cmocka_unit_test(data_starts_after_relro_and_includes_bss),
		cmocka_unit_test(edges_reach_into_constants_but_not_into_data_or_gaps),
		cmocka_unit_test(edges_leave_a_library_an_executable_page_of_its_file),
		cmocka_unit_test(a_hole_takes_every_page_that_it_touches),
		cmocka_unit_test(a_full_list_gives_pages_up_and_never_keeps_a_hole),
		cmocka_unit_test(sizes_that_overflow_are_a_bad_header),
		cmocka_unit_test(pages_are_inside_aligned_disjoint_and_never_relro),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
