#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "hugepagectl/perf-map/mapfile.h"

#define MAP "./map"
#define OURS "1000 10 first\n1010 20 second\n"

static char directory[32];

static int enter_directory(void **state)
{
	(void)state;
	snprintf(directory, sizeof(directory), "/tmp/hp-mapfile-XXXXXX");
	return !mkdtemp(directory) || chdir(directory);
}

static int leave_directory(void **state)
{
	(void)state;
	unlink(MAP);
	unlink("other");
	return chdir("/") || rmdir(directory);
}

static void put(int fd, const char *text)
{
	assert_int_equal(write(fd, text, strlen(text)), strlen(text));
}

static int create(const char *path, int flags, const char *text)
{
	int fd = open(path, O_WRONLY | O_CREAT | flags, 0600);

	put(fd, text);
	return fd;
}

static const char *content(const char *path)
{
	static char text[256];
	int fd = open(path, O_RDONLY);
	ssize_t len = read(fd, text, sizeof(text) - 1);

	close(fd);
	text[len > 0 ? len : 0] = '\0';
	return text;
}

static int merge(const char *path)
{
	char *items[] = { "1000 10 first\n", "1010 20 second\n", "1000 10 first\n" };

	return hp_mapfile_merge(path, geteuid(),
				&(struct hp_map_lines){ items, HP_ARRAY_SIZE(items) });
}

static void only_the_code_is_described_and_gaps_are_named_after_the_file(void **state)
{
	struct hp_symbol list[] = {
		{ { 0x000, 0x010 }, "before", true },	  { { 0x0f0, 0x118 }, "straddles", true },
		{ { 0x120, 0x140 }, "two\nlines", true }, { { 0x200, 0x210 }, "last", true },
		{ { 0x400, 0x410 }, "after", true },
	};
	static const char *const expected[] = { "70f0 28 straddles\n", "7120 20 two\n",
						"7140 c0 [lib.so]\n", "7200 10 last\n",
						"7210 f0 [lib.so]\n" };
	struct hp_symbols symbols = { .list = list, .nr_symbols = HP_ARRAY_SIZE(list) };
	struct hp_span code = { 0x7100, 0x7300 };
	struct hp_map_lines lines = { 0 };

	(void)state;
	hp_mapfile_describe(&lines, &symbols, 0x7000, code, "lib.so");
	assert_int_equal(lines.count, HP_ARRAY_SIZE(expected));
	for (size_t i = 0; i < HP_ARRAY_SIZE(expected); i++)
		assert_string_equal(lines.items[i], expected[i]);
	hp_map_lines_free(&lines);
}

static void a_second_merge_adds_nothing(void **state)
{
	(void)state;
	assert_int_equal(merge(MAP), 0);
	assert_int_equal(merge(MAP), 0);
	assert_string_equal(content(MAP), OURS);
}

static void a_jit_that_appends_keeps_its_entries(void **state)
{
	int jit = create(MAP, O_APPEND, "a0 8 early\n");

	(void)state;
	assert_int_equal(merge(MAP), 0);
	put(jit, "b0 8 late\n");
	close(jit);
	assert_string_equal(content(MAP), "a0 8 early\n" OURS "b0 8 late\n");
}

/* Such a JIT writes at its own offset, here from the middle of a line, and so over ours. */
static void what_a_jit_overwrites_comes_back_and_its_entries_stay_whole(void **state)
{
	int jit = create(MAP, 0, "a0 8 ear");

	(void)state;
	assert_int_equal(merge(MAP), 0);
	assert_string_equal(content(MAP), "a0 8 ear\n" OURS);
	put(jit, "ly\nb0 8 late\n");
	close(jit);
	assert_int_equal(merge(MAP), 0);
	assert_string_equal(content(MAP),
			    "a0 8 early\nb0 8 late\nt\n1010 20 second\n1000 10 first\n");
}

static void links_are_never_written_through(void **state)
{
	(void)state;
	assert_int_equal(symlink("other", MAP), 0);
	assert_int_equal(merge(MAP), -EPERM);
	assert_int_equal(access("other", F_OK), -1);

	close(create("other", 0, "precious"));
	assert_int_equal(merge(MAP), -EPERM);
	assert_int_equal(unlink(MAP) || link("other", MAP), 0);
	assert_int_equal(merge(MAP), -EPERM);
	assert_string_equal(content("other"), "precious");
}

static void a_fifo_or_a_linked_directory_is_refused(void **state)
{
	(void)state;
	assert_int_equal(symlink(".", "other"), 0);
	assert_int_equal(merge("other/map"), -EPERM);
	assert_int_equal(mkfifo(MAP, 0600), 0);
	assert_int_equal(merge(MAP), -EPERM);
}

#define in_directory(test) cmocka_unit_test_setup_teardown(test, enter_directory, leave_directory)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_the_code_is_described_and_gaps_are_named_after_the_file),
		in_directory(a_second_merge_adds_nothing),
		in_directory(a_jit_that_appends_keeps_its_entries),
		in_directory(what_a_jit_overwrites_comes_back_and_its_entries_stay_whole),
		in_directory(links_are_never_written_through),
		in_directory(a_fifo_or_a_linked_directory_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
