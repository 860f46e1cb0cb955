/* The runtime's parsers, its table of ranges, and its list of reasons. */
#include <fnmatch.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <cmocka.h>

#include "libhp/base/maps.h"
#include "libhp/base/proc.h"
#include "libhp/cache/cache.h"
#include "libhp/plan/notes.h"
#include "libhp/plan/reason.h"
#include "libhp/settings/glob.h"
#include "libhp/settings/settings.h"
#include "libhp/text/mountinfo.h"
#include "libhp/undo/ranges.h"

static void empty_means_unset_and_the_first_value_counts(void **state)
{
	char *envp[] = { "HUGEPAGE_BACKEND=", "HUGEPAGE_PROBE=1", "HUGEPAGE_PROBE=0",
			 "HUGEPAGE_ELFIN=1", NULL };
	struct hp_settings settings;

	(void)state;
	hp_settings_parse(&settings, envp);
	assert_int_equal(settings.nr_backends, 3);
	assert_true(settings.marked && !settings.program && !settings.undefined);
}

static void a_list_keeps_its_order_and_its_defined_words(void **state)
{
	char *envp[] = { "HUGEPAGE_BACKEND=copy, poo,pool ,copy,transparent", NULL };
	struct hp_settings settings;

	(void)state;
	hp_settings_parse(&settings, envp);
	assert_int_equal(settings.nr_backends, 2);
	assert_true(settings.backends[0] == HP_COPY && settings.backends[1] == HP_POOL);
	assert_int_equal(settings.undefined, 1U << HP_VAR_BACKEND);
}

/* @form has the texts before, between and after the two items. */
static const char *list_of(const char *const form[3], const char *first, const char *second)
{
	static char list[40];

	snprintf(list, sizeof(list), "%s%s%s%s%s", form[0], first, form[1], second, form[2]);
	return list;
}

static void lists_may_have_commas_blanks_and_quotes(void **state)
{
	static const char *const forms[][3] = { { "", ",", "" },     { "", ", ", "" },
						{ "", ": ", "" },    { " ", " ", "\r" },
						{ "", ";", "" },     { "\"", "\",\"", "\"" },
						{ "'", " : ", "'" }, { "", ",,", "," } };
	struct hp_settings settings = { 0 };
	const char *list;

	(void)state;
	for (size_t i = 0; i < HP_ARRAY_SIZE(forms); i++) {
		list = list_of(forms[i], "copy", "SHM");
		assert_true(hp_settings_set(&settings, HP_VAR_BACKEND, list));
		assert_true(settings.nr_backends == 2 && settings.backends[1] == HP_SHM);
		list = list_of(forms[i], "data", "code");
		assert_true(hp_settings_set(&settings, HP_VAR_SEGMENTS, list));
		assert_int_equal(settings.kinds, 1U << HP_CODE | 1U << HP_DATA);
		list = list_of(forms[i], "liba*", "/opt/*");
		assert_true(hp_glob_any(list, "/lib/liba.so") && hp_glob_any(list, "/opt/libb.so"));
		assert_false(hp_glob_any(list, "/lib/libb.so"));
	}
	assert_true(hp_glob_any("x:/my files/a, b.so", "/my files/a, b.so"));
}

static void switches_take_the_usual_words(void **state)
{
	static const char *const on[] = { "1", "y", "Yes", "ON", "true", "\"1\"", "1\r" };
	static const char *const off[] = { "0", "n", "No", "OFF", "false", "'0'", " 0" };
	struct hp_settings settings = { 0 };

	(void)state;
	for (size_t i = 0; i < HP_ARRAY_SIZE(on); i++) {
		assert_true(hp_settings_set(&settings, HP_VAR_LD_LIB, on[i]) && settings.libraries);
		assert_true(hp_settings_set(&settings, HP_VAR_PROBE, on[i]) && settings.marked);
		assert_true(hp_settings_set(&settings, HP_VAR_LD_LIB, off[i]) && settings.vetoed);
		assert_true(hp_settings_set(&settings, HP_VAR_PROBE, off[i]) && !settings.marked);
	}
	assert_true(hp_settings_set(&settings, HP_VAR_PROBE, "enable") && settings.marked);
	assert_false(hp_settings_set(&settings, HP_VAR_ELF, "enable") || settings.program);
}

#define KEY "0123456789abcdef0123456789abcdef"

static void only_our_exact_names_count_as_images(void **state)
{
	static const char *const foreign[] = { "/dev/shm/libhp-0/vectors.csv",
					       "/dev/shm/libhp-0/v3-" KEY ".bak",
					       "/dev/shm/libhp-0/v3-" KEY "0",
					       "/dev/shm/libhp-work/v3s-" KEY,
					       "/dev/shm/libhp-0x/v3s-" KEY,
					       "/memfd:libhp-mine (deleted)",
					       "/usr/lib/libhp-job" };

	(void)state;
	for (size_t i = 0; i < HP_ARRAY_SIZE(foreign); i++)
		assert_int_equal(hp_cache_origin(foreign[i]).backend, HP_SMALL);
	assert_int_equal(hp_cache_origin("/run/libhp-all/v2-" KEY ".so").backend, HP_POOL);
	assert_int_equal(hp_cache_origin("/dev/shm/libhp-7/v3s-" KEY).backend, HP_SHM);
	assert_true(hp_cache_origin("/memfd:libhp-job (deleted)").is_shared);
	assert_false(hp_cache_origin("/memfd:libhp-shm (deleted)").is_shared);
}

static void sizes_are_binary_and_never_overflow(void **state)
{
	static const char *const bad[] = { "",		 "M",  "1.5", "1.G", ".5G",
					   "0.1234567G", "-1", "1X",  "2MM", "99999999T" };
	size_t size;

	(void)state;
	assert_true(hp_size_parse("3MiB", &size) && size == 3 << 20);
	assert_true(hp_size_parse("1g", &size) && size == 1 << 30);
	assert_true(hp_size_parse("0.5G", &size) && size == 512 << 20);
	assert_true(hp_size_parse("1.25MiB", &size) && size == 1280 << 10);
	assert_true(hp_size_parse("0", &size) && size == 0);
	for (size_t i = 0; i < HP_ARRAY_SIZE(bad); i++)
		assert_false(hp_size_parse(bad[i], &size));
}

static void globs_agree_with_fnmatch(void **state)
{
	static const char *const pieces[] = { "a", "b", "*", "?", "[ab]", "[!a]", "[a-c]", "\\*" };
	unsigned short seed[3] = { 4, 5, 6 };

	(void)state;
	for (int round = 0; round < 100000; round++) {
		char glob[40], name[8] = "", *end = glob;

		for (long i = 1 + nrand48(seed) % 5; i--;)
			end = stpcpy(end, pieces[nrand48(seed) % HP_ARRAY_SIZE(pieces)]);
		for (long i = nrand48(seed) % 6; i--;)
			name[i] = "abc*"[nrand48(seed) % 4];
		assert_int_equal(hp_glob_any(glob, name), fnmatch(glob, name, 0) == 0);
	}
}

static void only_a_glob_with_a_slash_sees_the_path(void **state)
{
	(void)state;
	assert_true(hp_glob_any("x/y:libz*", "/usr/lib/libz.so"));
	assert_true(hp_glob_any("/usr/*", "/usr/lib/libz.so"));
	assert_false(hp_glob_any("*usr*::", "/usr/lib/libz.so"));
}

static void lines_of_maps_and_mounts_are_read_whole(void **state)
{
	char line[] = "1 2 0:3 / /mnt/a\\040b rw shared:1 - hugetlbfs none rw,pagesize=2M\n";
	char cut_short[] = "1 2 0:3 / /x rw - tmpfs";
	struct hp_mountinfo mount;
	struct hp_mapping mapping;

	(void)state;
	assert_true(hp_mapping_parse("1000-3000 r-xp 0000a000 103:1ff 42    /a b.so", &mapping));
	assert_true(mapping.span.end == 0x3000 && mapping.offset == 0xa000 && mapping.inode == 42);
	assert_int_equal(mapping.prot, PROT_READ | PROT_EXEC);
	assert_int_equal(mapping.device, makedev(0x103, 0x1ff));
	assert_string_equal(mapping.path, "/a b.so");
	assert_false(hp_mapping_parse("Anonymous:   0 kB", &mapping));
	assert_true(hp_mountinfo_parse(line, &mount));
	assert_string_equal(mount.path, "/mnt/a b");
	assert_string_equal(mount.type, "hugetlbfs");
	assert_string_equal(mount.super_options, "rw,pagesize=2M");
	assert_false(hp_mountinfo_parse(cut_short, &mount));
}

static void notes_give_the_build_id_and_bti_unless_cut_short(void **state)
{
	const uint32_t gnu = 0x554e47;
	const uint32_t words[] = { 4, 16, 5, gnu, 0xc0000000, 4, 1, 0, 4, 8, 3, gnu, 1, 2 };
	struct hp_notes whole = { 0 }, cut = { 0 };

	(void)state;
	hp_notes_parse(&whole, (const unsigned char *)words, sizeof(words), 8);
	hp_notes_parse(&cut, (const unsigned char *)words, sizeof(words) - 1, 8);
	assert_true(whole.build_id.len && whole.wants_bti);
	assert_false(cut.build_id.len);
}

static void a_range_knows_which_pages_it_has_given_up(void **state)
{
	struct hp_span whole = { (uintptr_t)1 << 40, ((uintptr_t)1 << 40) + 3 * HP_HUGE_SIZE };
	struct hp_span middle = hp_span_page(whole.start + HP_HUGE_SIZE);
	struct hp_range *range;

	(void)state;
	assert_false(hp_ranges_touch(middle));
	assert_true(hp_ranges_add((struct hp_range){ .span = whole, .goes_by_page = true }));
	assert_true(hp_ranges_touch(middle) && hp_ranges_touch(HP_EVERYWHERE));
	range = hp_ranges_next(NULL, middle);
	hp_range_give_up(range, middle);
	assert_int_equal(hp_range_first_kept(range, whole).end, middle.start);
	assert_int_equal(hp_span_len(hp_range_first_kept(range, middle)), 0);
	hp_ranges_forget(middle);
	assert_true(hp_ranges_touch(whole));
	hp_ranges_forget(whole);
	assert_false(hp_ranges_touch(whole));
	assert_true(hp_ranges_add((struct hp_range){ .span = whole, .goes_by_page = true }));
	assert_int_equal(hp_range_first_kept(hp_ranges_next(NULL, whole), whole).end, whole.end);
}

static void a_full_table_refuses_and_has_room_again_once_a_range_is_gone(void **state)
{
	struct hp_span first = hp_span_page((uintptr_t)4 << 40);
	struct hp_range range = { .span = first };

	(void)state;
	while (hp_ranges_add(range))
		range.span = hp_span_page(range.span.end);
	assert_false(hp_ranges_have_room(1, HP_HUGE_SIZE));
	hp_ranges_forget(first);
	assert_true(hp_ranges_have_room(1, HP_HUGE_SIZE) && hp_ranges_add(range));
	assert_true(hp_ranges_touch(range.span));
}

static void every_reason_has_its_own_terminated_name_and_a_text(void **state)
{
	(void)state;
	for (enum hp_reason reason = 0; reason < HP_NR_REASONS; reason++) {
		const char *name = hp_reason_name(reason), *text = hp_reason_text(reason);
		const char *remedy = hp_reason_remedy(reason);

		assert_true(*name && name + strlen(name) < text);
		assert_true(*text && text + strlen(text) < remedy);
		assert_true(strlen(remedy) < (size_t)(hp_reason_name(1) - hp_reason_remedy(0)));
		for (enum hp_reason earlier = 0; earlier < reason; earlier++)
			assert_string_not_equal(name, hp_reason_name(earlier));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(empty_means_unset_and_the_first_value_counts),
		cmocka_unit_test(a_list_keeps_its_order_and_its_defined_words),
		cmocka_unit_test(lists_may_have_commas_blanks_and_quotes),
		cmocka_unit_test(switches_take_the_usual_words),
		cmocka_unit_test(only_our_exact_names_count_as_images),
		cmocka_unit_test(sizes_are_binary_and_never_overflow),
		cmocka_unit_test(globs_agree_with_fnmatch),
		cmocka_unit_test(only_a_glob_with_a_slash_sees_the_path),
		cmocka_unit_test(lines_of_maps_and_mounts_are_read_whole),
		cmocka_unit_test(notes_give_the_build_id_and_bti_unless_cut_short),
		cmocka_unit_test(a_range_knows_which_pages_it_has_given_up),
		cmocka_unit_test(a_full_table_refuses_and_has_room_again_once_a_range_is_gone),
		cmocka_unit_test(every_reason_has_its_own_terminated_name_and_a_text),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
