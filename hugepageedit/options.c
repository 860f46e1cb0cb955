#include "hugepageedit/options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "hugepageedit/output.h"

static const char help[] =
	"Usage:\n"
	" hugepageedit [options] FILE...\n"
	"\n"
	"Mark the segments of ELF programs and libraries for 2 MiB pages.\n"
	"\n"
	"Edits:\n"
	" -a, --all        mark every LOAD segment (the default)\n"
	" -x, --code       mark the executable LOAD segments\n"
	" -i, --index N    mark program header N, as --list counts them\n"
	" -d, --delete     clear every mark\n"
	"     --align      have the file loaded on a 2 MiB boundary\n"
	"     --unalign    undo --align\n"
	"\n"
	"Options:\n"
	" -l, --list       show the program headers, their marks and their huge pages\n"
	"     --json       the same, as JSON\n"
	" -r, --recursive  walk directories, for files that cover a whole huge page\n"
	" -n, --dry-run    say what would change, and write nothing\n"
	"     --replace    rename an edited copy over FILE: for a program that runs\n"
	" -v, --verbose    say what changed\n"
	" -h, --help       show this help\n"
	" -V, --version    show the version\n"
	"\n"
	"Exit status: 0, or 255 after any error. See hugepageedit(1).\n";

enum {
	OPT_ALIGN = 256,
	OPT_UNALIGN,
	OPT_JSON,
	OPT_REPLACE
};

static const struct option long_options[] = {
	{ "all", no_argument, NULL, 'a' },
	{ "code", no_argument, NULL, 'x' },
	{ "index", required_argument, NULL, 'i' },
	{ "delete", no_argument, NULL, 'd' },
	{ "align", no_argument, NULL, OPT_ALIGN },
	{ "unalign", no_argument, NULL, OPT_UNALIGN },
	{ "list", no_argument, NULL, 'l' },
	{ "json", no_argument, NULL, OPT_JSON },
	{ "recursive", no_argument, NULL, 'r' },
	{ "dry-run", no_argument, NULL, 'n' },
	{ "replace", no_argument, NULL, OPT_REPLACE },
	{ "verbose", no_argument, NULL, 'v' },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'V' },
	{ 0 },
};

static bool add_index(struct options *options, const char *text)
{
	unsigned long index;
	char *end;

	errno = 0;
	index = strtoul(text, &end, 10);
	if (!isdigit((unsigned char)*text) || *end || errno) {
		complain("-i needs the number of a program header (see --list), not '%s'", text);
		return false;
	}
	options->indexes =
		must(reallocarray(options->indexes, options->nr_indexes + 1, sizeof(size_t)));
	options->indexes[options->nr_indexes++] = index;
	return true;
}

static bool set_switch(struct options *options, int option)
{
	const struct {
		int option;
		bool *value;
	} switches[] = {
		{ 'a', &options->mark_all },	    { 'x', &options->mark_code },
		{ 'd', &options->unmark },	    { OPT_ALIGN, &options->align },
		{ OPT_UNALIGN, &options->unalign }, { 'l', &options->list },
		{ OPT_JSON, &options->json },	    { 'r', &options->recursive },
		{ 'n', &options->dry_run },	    { OPT_REPLACE, &options->replace },
		{ 'v', &options->verbose },
	};

	for (size_t i = 0; i < sizeof(switches) / sizeof(switches[0]); i++) {
		if (switches[i].option == option) {
			*switches[i].value = true;
			return true;
		}
	}
	return false;
}

static bool has_marking(const struct options *options)
{
	return options->mark_all || options->mark_code || options->nr_indexes;
}

static bool has_edit(const struct options *options)
{
	return has_marking(options) || options->unmark || options->align || options->unalign;
}

static const char *find_conflict(const struct options *options)
{
	if (options->unmark && has_marking(options))
		return "-d clears every mark, so it cannot go with -x, -i or -a";
	if (options->align && options->unalign)
		return "--align cannot go with --unalign";
	if (options->list && (has_edit(options) || options->replace || options->dry_run))
		return "--list and --json only read, so they cannot go with an edit";
	if (options->recursive && options->nr_indexes)
		return "-i cannot go with -r, since each file numbers its headers differently";
	return options->nr_paths ? NULL : "no file was named";
}

static enum parsed try_help(void)
{
	complain("try 'hugepageedit --help'");
	return PARSED_ERROR;
}

static enum parsed finish(struct options *options)
{
	const char *conflict;

	options->list |= options->json;
	conflict = find_conflict(options);
	if (conflict) {
		complain("%s", conflict);
		return try_help();
	}
	if (!options->list && !has_edit(options))
		options->mark_all = true;
	return PARSED_WORK;
}

enum parsed options_parse(int argc, char **argv, struct options *options)
{
	static char title[] = "hugepageedit";
	int option;

	*options = (struct options){ 0 };
	/* getopt starts its messages with argv[0]. */
	argv[0] = title;
	while ((option = getopt_long(argc, argv, "axi:dlrnvhV", long_options, NULL)) != -1) {
		if (option == 'h' || option == 'V') {
			fputs(option == 'h' ? help : "hugepageedit (libhp) " HP_VERSION "\n",
			      stdout);
			return PARSED_DONE;
		}
		if (option == 'i' ? !add_index(options, optarg) : !set_switch(options, option))
			return try_help();
	}
	options->paths = argv + optind;
	options->nr_paths = argc - optind;
	return finish(options);
}
