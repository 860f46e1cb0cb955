#include "hugepagectl/host/hostwide/mode.h"

#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "hugepagectl/host/hostwide/rootfs.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/span.h"
#include "libhp/base/string.h"

#define SEPARATORS " \t\n:"

const char hostwide_template[] =
	"# Settings of libhp for every program on this host. See libhp.conf(5).\n"
	"# A variable in a program's environment wins over this file.\n"
	"# The file must be root's, and writable by nobody else. After a change, run\n"
	"# 'hugepagectl check': a file with a mistake is ignored as a whole.\n"
	"\n"
	"# Try thp before the pool, since debuggers and profilers can see through thp.\n"
	"HUGEPAGE_BACKEND=thp,pool,shm\n"
	"\n"
	"# Let 'export LD_HUGEPAGE_LIB=1' reach child processes, such as torchrun's ranks.\n"
	"HUGEPAGE_INHERIT=1\n"
	"\n"
	"# So far nothing is selected. These two lines would select every program:\n"
	"#LD_HUGEPAGE_LIB=1\n"
	"#HUGEPAGE_ELF=1\n"
	"\n"
	"# A section is for the programs that it names. Put sections at the end.\n"
	"#[postgres:mariadbd]\n"
	"#LD_HUGEPAGE_LIB=1\n"
	"#HUGEPAGE_ELF=1\n";

/*
 * A copy of @text with blanks in the place of the comments that glibc sees. glibc misses some:
 * after each comment it searches from the start of the file again, but it shortens the search by
 * that comment's end position. It loads the words of a missed comment as libraries.
 */
static char *as_glibc_reads(const char *text)
{
	char *copy = cli_keep(strdup(text)), *comment;
	size_t len = strlen(copy);

	while ((comment = memchr(copy, '#', len))) {
		size_t before = comment - copy, inside = MIN(strcspn(comment, "\n"), len - before);

		memset(comment, ' ', inside);
		len -= before + inside;
	}
	return copy;
}

/* Where the loader finds a word that @is_wanted, as [start, end) in @text; empty without one. */
static struct hp_span find_word(const char *text, bool (*is_wanted)(const char *word))
{
	char *copy = as_glibc_reads(text), *rest = copy;
	struct hp_span found = { 0 };
	const char *word;

	while (!found.end && (word = strsep(&rest, SEPARATORS)))
		if (is_wanted(word))
			found = (struct hp_span){ word - copy, word - copy + strlen(word) };
	return found;
}

static bool is_entry(const char *word)
{
	return strcmp(word, HOSTWIDE_ENTRY) == 0;
}

/* Where /lib leads to /usr/lib, the loader finds our files without "/usr" too. */
static const char *without_usr(const char *path)
{
	return hp_string_starts(path, "/usr/") ? path + strlen("/usr") : path;
}

static bool leads_to_entry(const char *word)
{
	return strcmp(without_usr(word), without_usr(HOSTWIDE_ENTRY)) == 0;
}

/* `disable` removes the runtime, so none of its names may stay in the list. */
static bool is_ours(const char *word)
{
	const char *name = hp_string_base_name(word);

	return hp_string_starts(without_usr(word), without_usr(HOSTWIDE_DIRECTORY "/")) &&
	       (strcmp(name, HP_HOST_LIBRARY) == 0 || strcmp(name, HOSTWIDE_COPY_NAME) == 0);
}

/* An entry inside a comment that glibc misses does not count: the next edit may change that. */
static bool has_entry_outside_comments(const char *text)
{
	char *copy = cli_keep(strdup(text)), *rest = copy, *line;
	bool has_entry = false;

	while (!has_entry && (line = strsep(&rest, "\n")))
		has_entry = find_word(strsep(&line, "#"), is_entry).end;
	return has_entry;
}

/* Last, since sanitizers and allocators want to be first. A missing final newline stays missing. */
const char *hostwide_list_with(const char *text)
{
	if (has_entry_outside_comments(text) && find_word(text, is_entry).end)
		return text;
	if (*text && text[strlen(text) - 1] != '\n')
		return cli_format("%s\n" HOSTWIDE_ENTRY, text);
	return cli_format("%s" HOSTWIDE_ENTRY "\n", text);
}

/* Each removal can change which comments glibc sees, so the search starts again. */
static char *cut_ours(const char *text)
{
	char *rest = cli_keep(strdup(text));
	struct hp_span word;

	while ((word = find_word(rest, is_ours)).end) {
		char *start = rest + word.start, *end = rest + word.end;
		bool starts_line = start == rest || start[-1] == '\n';

		/* One separator goes with it, but never the newline of another line. */
		if (starts_line && *end && *end != '#')
			end++;
		else if (start > rest && (!starts_line || !*end))
			start--;
		memmove(start, end, strlen(end) + 1);
	}
	return rest;
}

/* Every other word keeps its place, so glibc sees the same comments as before. */
static char *blank_ours(const char *text)
{
	char *rest = cli_keep(strdup(text));
	struct hp_span word;

	while ((word = find_word(rest, is_ours)).end)
		memset(rest + word.start, ' ', hp_span_len(word));
	return rest;
}

static bool loads_the_same(const char *one, const char *other)
{
	char *first = as_glibc_reads(one), *second = as_glibc_reads(other), *first_rest,
	     *second_rest;
	const char *a = strtok_r(first, SEPARATORS, &first_rest);
	const char *b = strtok_r(second, SEPARATORS, &second_rest);

	while (a && b && strcmp(a, b) == 0) {
		a = strtok_r(NULL, SEPARATORS, &first_rest);
		b = strtok_r(NULL, SEPARATORS, &second_rest);
	}
	return !a && !b;
}

/* In a shorter file glibc may miss a comment, and then every program tries to load its words. */
const char *hostwide_list_without(const char *text)
{
	char *cut = cut_ours(text), *blanked = blank_ours(text);

	return loads_the_same(cut, blanked) ? cut : blanked;
}

bool hostwide_is_on(const char *root)
{
	struct bytes list;

	return !rootfs_read(root, HOSTWIDE_LIST, &list) && find_word(list.data, leads_to_entry).end;
}

bool hostwide_is_public(const char *root)
{
	struct stat st;

	return stat(cli_format("%s" HOSTWIDE_LIST, root), &st) ||
	       (st.st_mode & S_IROTH && st.st_mode & S_IRGRP);
}

struct hp_values hostwide_values(const char *root)
{
	static struct hp_values values;
	static const char *last_root;

	if (!last_root || strcmp(root, last_root) != 0) {
		values = hostwide_values_for(root, NULL);
		last_root = cli_format("%s", root);
	}
	return values;
}

struct hp_values hostwide_values_for(const char *root, const char *const *names)
{
	if (!hostwide_is_on(root))
		return (struct hp_values){ 0 };
	return hp_conf_values(cli_keep(calloc(1, sizeof(struct hp_conf))),
			      cli_format("%s" HP_CONF_PATH, root), names,
			      &(struct hp_text_error){ 0 });
}

bool hostwide_visit_conf(const char *root, hp_conf_visit_fn *visit, void *context,
			 struct hp_text_error *error)
{
	struct hp_conf *conf = cli_keep(malloc(sizeof(*conf)));

	return hp_conf_read(conf, cli_format("%s" HP_CONF_PATH, root), error) &&
	       hp_conf_parse(conf, visit, context, error);
}
