#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "hugepageedit/change.h"
#include "hugepageedit/list.h"
#include "hugepageedit/output.h"
#include "libhp/elf/edit.h"
#include "libhp/elf/sections.h"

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

static enum file_status reject(const struct target *target, enum hp_flaw flaw)
{
	if (target->is_named) {
		complain("%s: %s%s", target->paths[0], hp_flaw_text(flaw),
			 flaw == HP_FLAW_DIRECTORY ? "; use -r to walk it" : "");
		return STATUS_FAILED;
	}
	if (hp_flaw_is_damage(flaw) && !hp_elf_is_debug_file(target->paths[0]))
		complain("%s: warning: skipped, since it %s", target->paths[0], hp_flaw_text(flaw));
	return STATUS_SKIPPED;
}

static enum file_status visit(const struct options *options, struct target *target, json_t *listed)
{
	enum file_status status = STATUS_UNCHANGED;
	struct hp_elf elf;
	int err = hp_elf_open(target->paths[0], &elf);

	if (err == -ENOEXEC)
		return reject(target, elf.flaw);
	if (err) {
		complain("%s: %s", target->paths[0], strerror(-err));
		return STATUS_FAILED;
	}
	if (!target->is_named && !is_wanted(options, &elf, target->paths[0]))
		status = STATUS_SKIPPED;
	else if (elf.lacks_tail)
		status = reject(target, HP_FLAW_SHORT_TAIL);
	else if (options->list)
		list_file(listed, &elf, target->paths[0], options->json);
	else
		status = change_file(options, target, &elf);
	hp_elf_close(&elf);
	return status;
}

static bool visit_all(const struct options *options, const struct targets *targets)
{
	json_t *listed = must(json_array());
	size_t counts[NR_STATUSES] = { 0 };

	for (size_t i = 0; i < targets->count; i++) {
		if (options->recursive)
			progress("file %zu of %zu: %s", i + 1, targets->count,
				 targets->items[i]->paths[0]);
		counts[visit(options, targets->items[i], listed)]++;
	}
	progress_clear();
	if (options->json)
		list_print_json(listed);
	if (options->recursive && !options->list && has_progress())
		complain("%zu %s, %zu unchanged, %zu skipped, %zu failed", counts[STATUS_CHANGED],
			 options->dry_run ? "to edit" : "edited", counts[STATUS_UNCHANGED],
			 counts[STATUS_SKIPPED], counts[STATUS_FAILED]);
	json_decref(listed);
	return !counts[STATUS_FAILED];
}

int main(int argc, char **argv)
{
	struct options options;
	struct targets targets;
	enum parsed parsed = options_parse(argc, argv, &options);
	bool ok = parsed != PARSED_ERROR;

	/* A write past RLIMIT_FSIZE then fails, and can be undone. */
	signal(SIGXFSZ, SIG_IGN);
	if (parsed == PARSED_WORK) {
		ok = targets_collect(&targets, &options);
		ok &= visit_all(&options, &targets);
		targets_free(&targets);
	}
	free(options.indexes);
	if (fflush(stdout) || ferror(stdout)) {
		complain("cannot write the output: %s", strerror(errno));
		ok = false;
	}
	return ok ? EXIT_SUCCESS : EXIT_ERROR;
}
