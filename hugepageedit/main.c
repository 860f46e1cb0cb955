#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

#include "hugepagectl/util/options.h"
#include "hugepageedit/change.h"
#include "hugepageedit/list.h"
#include "hugepageedit/output.h"
#include "libhp/elf/edit.h"
#include "libhp/elf/sections.h"

#define EXIT_FAILED 255

static bool has_edge_page(const struct hp_object *object, size_t index)
{
	struct hp_segment segment;

	return hp_segment_describe(object, index, true, &segment) &&
	       hp_segment_movable(&segment).count;
}

/* Whether -r takes a file that it found. An undo takes any, since a named file may be small. */
static bool is_wanted(const struct options *options, const struct hp_elf *elf, const char *path)
{
	bool code_only = options->mark_code && !options->mark_all;
	bool only_undoes = (options->unmark || options->unalign) && !options->align &&
			   !options->mark_all && !options->mark_code;
	struct hp_object object = hp_elf_object(elf);
	struct hp_segment segment;

	for (size_t i = 0; i < elf->nr_phdr; i++) {
		if (!hp_segment_describe(&object, i, false, &segment))
			continue;
		if ((!segment.reason || has_edge_page(&object, i)) &&
		    (!code_only || segment.prot & PROT_EXEC))
			return only_undoes || !hp_elf_is_debug_file(path);
		if (segment.marked && (options->list || only_undoes))
			return true;
	}
	return (options->list || only_undoes) && hp_elf_can_unalign(elf);
}

static enum file_status reject(const struct target *target, const char *flaw, bool is_damage)
{
	if (target->is_named) {
		complain("%s: %s%s", target->paths[0], flaw,
			 !strcmp(flaw, HP_FLAW_DIRECTORY) ? "; use -r to walk it" : "");
		return STATUS_FAILED;
	}
	if (is_damage && !hp_elf_is_debug_file(target->paths[0]))
		complain("%s: warning: skipped, since it %s", target->paths[0], flaw);
	return STATUS_SKIPPED;
}

static enum file_status visit(const struct options *options, struct target *target, json_t *listed)
{
	enum file_status status = STATUS_UNCHANGED;
	struct hp_elf elf;
	int err = hp_elf_open(target->paths[0], &elf);

	if (err == -ENOEXEC)
		return reject(target, elf.flaw, elf.is_damaged);
	if (err) {
		complain("%s: %s", target->paths[0], strerror(-err));
		return STATUS_FAILED;
	}
	if (!target->is_named && !is_wanted(options, &elf, target->paths[0]))
		status = STATUS_SKIPPED;
	else if (elf.lacks_tail)
		status = reject(target, HP_FLAW_SHORT_TAIL, true);
	else if (options->list)
		list_file(listed, &elf, target->paths[0], options->json);
	else
		status = change_file(options, target, &elf);
	hp_elf_close(&elf);
	return status;
}

static bool visit_all(const struct options *options, const struct targets *targets)
{
	json_t *listed = cli_must(json_array());
	size_t counts[NR_STATUSES] = { 0 };

	for (size_t i = 0; i < targets->count; i++) {
		if (options->recursive)
			progress("file %zu of %zu: %s", i + 1, targets->count,
				 targets->items[i].paths[0]);
		counts[visit(options, &targets->items[i], listed)]++;
	}
	progress_clear();
	if (options->json)
		cli_print_json(stdout, json_pack("{sO}", "files", listed));
	if (options->recursive && !options->list && has_progress())
		complain("%zu %s, %zu unchanged, %zu skipped, %zu failed", counts[STATUS_CHANGED],
			 options->dry_run ? "to edit" : "edited", counts[STATUS_UNCHANGED],
			 counts[STATUS_SKIPPED], counts[STATUS_FAILED]);
	json_decref(listed);
	return !counts[STATUS_FAILED];
}

static bool add_index(const struct cli_option *option, const char *text)
{
	struct options *options = option->context;
	char *end;

	errno = 0;
	*cli_append(options->indexes, options->nr_indexes) = strtoul(text, &end, 10);
	if (isdigit((unsigned char)*text) && !*end && !errno)
		return true;
	complain("-i needs the number of a program header (see --list), not '%s'", text);
	return false;
}

/* Fills in the defaults. Returns what is wrong with @options, or NULL. */
static const char *complete(struct options *options)
{
	bool has_marking = options->mark_all || options->mark_code || options->nr_indexes;
	bool has_edit = has_marking || options->unmark || options->align || options->unalign;

	options->list |= options->json;
	options->mark_all |= !options->list && !has_edit;
	if (options->unmark && has_marking)
		return "-d clears every mark, so it cannot go with -x, -i or -a";
	if (options->align && options->unalign)
		return "--align cannot go with --unalign";
	if (options->list && (has_edit || options->replace || options->dry_run))
		return "--list and --json only read, so they cannot go with an edit";
	if (options->recursive && options->nr_indexes)
		return "-i cannot go with -r, since each file numbers its headers differently";
	return *options->paths ? NULL : "no file was named";
}

static void parse(struct options *options, int argc, char **argv)
{
	const struct cli_option rows[] = {
		{ "all", NULL, "mark every LOAD segment (the default)", 'a',
		  .flag = &options->mark_all },
		{ "code", NULL, "mark the executable LOAD segments", 'x',
		  .flag = &options->mark_code },
		{ "index", "N", "mark program header N, as --list counts them", 'i',
		  .take = add_index, .context = options },
		{ "delete", NULL, "clear every mark", 'd', .flag = &options->unmark },
		{ "align", NULL, "have the file loaded on a 2 MiB boundary",
		  .flag = &options->align },
		{ "unalign", NULL, "undo --align", .flag = &options->unalign },
		{ "list", NULL, "show the program headers, their marks and their huge pages", 'l',
		  .flag = &options->list },
		{ "json", NULL, "the same, as JSON", .flag = &options->json },
		{ "recursive", NULL, "walk directories, for files that cover a whole huge page",
		  'r', .flag = &options->recursive },
		{ "dry-run", NULL, "say what would change, and write nothing", 'n',
		  .flag = &options->dry_run },
		{ "replace", NULL, "rename an edited copy over FILE: for a program that runs",
		  .flag = &options->replace },
		{ "verbose", NULL, "say what changed", 'v', .flag = &options->verbose },
		{ "version", NULL, "show the version", 'V', .flag = &options->version },
		{ 0 }
	};
	const struct cli_command command = {
		"[options] FILE...",
		"Mark the segments of ELF programs and libraries for 2 MiB pages.", rows,
		.exit_status = "0, or 255 after any error. See hugepageedit(1)."
	};

	cli_parse(&command, argc, argv);
}

static bool run(int argc, char **argv)
{
	static struct options options;
	static struct targets targets;
	const char *conflict;
	bool ok;

	parse(&options, argc, argv);
	if (options.version)
		return puts("hugepageedit (libhp) " HP_VERSION) >= 0;
	options.paths = argv + optind;
	if ((conflict = complete(&options))) {
		complain("%s; try 'hugepageedit --help'", conflict);
		return false;
	}
	ok = targets_collect(&targets, &options);
	return visit_all(&options, &targets) && ok;
}

int main(int argc, char **argv)
{
	cli_tool = (struct cli_tool){ "hugepageedit", EXIT_FAILED, false };
	/* getopt starts its messages with argv[0]. */
	argv[0] = (char *)cli_tool.name;
	/* A write past RLIMIT_FSIZE then fails, and can be undone. */
	signal(SIGXFSZ, SIG_IGN);
	cli_exit(run(argc, argv) ? EXIT_SUCCESS : EXIT_FAILED);
}
