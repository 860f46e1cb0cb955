#include "hugepageedit/change.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "hugepageedit/names.h"
#include "hugepageedit/output.h"
#include "libhp/elf/edit.h"
#include "libhp/elf/save.h"

static bool is_load(const struct hp_elf *elf, size_t index)
{
	return elf->phdr[index].p_type == PT_LOAD;
}

static bool mark_index(struct hp_elf *elf, const char *path, size_t index)
{
	int err = hp_elf_mark(elf, index);
	const char *loads;

	if (!err)
		return true;
	loads = name_of_headers(elf, is_load);
	if (err == -ERANGE)
		complain("%s: there is no header %zu; LOAD headers are %s (see --list)", path,
			 index, loads);
	else
		complain("%s: header %zu is %s, not LOAD; LOAD headers are %s (see --list)", path,
			 index, name_of_type(elf->phdr[index].p_type), loads);
	return false;
}

static bool align(struct hp_elf *elf, const char *path)
{
	int err = hp_elf_align(elf);

	if (err)
		complain(
			"%s: cannot align: %s; relink with -z max-page-size=0x200000", path,
			err == -EINVAL ?
				"the first LOAD's address and offset differ modulo 2 MiB, which glibc before 2.35 would reject" :
				"the first LOAD has an odd alignment or unknown flags, so --unalign could not restore it");
	return !err;
}

static bool edit_headers(const struct options *options, struct hp_elf *elf, const char *path)
{
	for (size_t i = 0; i < options->nr_indexes; i++) {
		if (!mark_index(elf, path, options->indexes[i]))
			return false;
	}
	if (options->mark_all || options->mark_code)
		hp_elf_mark_all(elf, options->mark_all ? 0 : PF_X);
	if (options->unmark)
		hp_elf_unmark_all(elf);
	if (options->unalign)
		hp_elf_unalign(elf);
	return !options->align || align(elf, path);
}

static const char *remedy_for(int err, bool replace)
{
	switch (-err) {
	case ETXTBSY:
		return "the program is running: stop it, or use --replace";
	case EACCES:
		return replace ?
			       "a file with hard links, or --replace, needs write permission on the directory" :
			       "make it writable (chmod u+w), use --replace, or edit a copy";
	case EPERM:
		return "it may be immutable (see lsattr) or another user's; edit a copy";
	case EROFS:
		return "edit a copy, or use hugepagectl run, which needs no marks";
	case ENOSPC:
	case EDQUOT:
		return replace ? "free some space for a copy of the file" : "free some space";
	case EFBIG:
		return "raise ulimit -f";
	case EBUSY:
		return "it is a mount point, so only an edit in place works: no --replace, and no hard links";
	default:
		return "try again, or edit a copy";
	}
}

static void explain(const char *path, int err, bool replace)
{
	if (err == -ENOTSUP)
		complain("%s: not edited, as it would lose its %s; edit it as root", path,
			 replace ? "owner, set-id bits, capabilities or attributes" :
				   "set-id bits or capabilities");
	else if (err == -ESTALE)
		complain("%s: not edited, as it changed meanwhile; try again", path);
	else
		complain("%s: cannot write: %s; %s", path, strerror(-err),
			 remedy_for(err, replace));
}

/* The other names that were asked for stay links to one inode. */
static bool replace_all(struct hp_elf *elf, const struct target *target)
{
	int err = hp_elf_replace(elf, target->paths[0]);
	bool ok = true;

	if (err) {
		explain(target->paths[0], err, true);
		return false;
	}
	for (size_t i = 1; i < target->nr_paths; i++) {
		err = hp_elf_relink(target->paths[0], target->paths[i]);
		if (err)
			explain(target->paths[i], err, true);
		ok &= !err;
	}
	return ok;
}

static bool save_in_place(struct hp_elf *elf, const struct target *target)
{
	int err = hp_elf_save(elf, target->paths[0]);

	if (err)
		explain(target->paths[0], err, false);
	return !err;
}

/* A signal waits, or it could leave a stray copy, or a file without its capabilities. */
static bool save(const struct options *options, struct hp_elf *elf, const struct target *target)
{
	sigset_t all, former;
	bool ok;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &former);
	ok = options->replace || hp_elf_is_linked(elf) ? replace_all(elf, target) :
							 save_in_place(elf, target);
	sigprocmask(SIG_SETMASK, &former, NULL);
	return ok;
}

static bool is_mark_changed(const struct hp_elf *elf, size_t index)
{
	return (elf->phdr[index].p_flags ^ elf->saved[index].p_flags) & HP_PF_MARK;
}

static bool is_alignment_changed(const struct hp_elf *elf)
{
	for (size_t i = 0; i < elf->nr_phdr; i++) {
		if (elf->phdr[i].p_align != elf->saved[i].p_align ||
		    (elf->phdr[i].p_flags ^ elf->saved[i].p_flags) & HP_PF_FORMER_ALIGN)
			return true;
	}
	return false;
}

/* Such as "mark 0-3, align". */
static const char *describe(const struct options *options, const struct hp_elf *elf)
{
	const char *headers = name_of_headers(elf, is_mark_changed);
	const char *marking = !*headers ? "" : options->unmark ? "unmark " : "mark ";
	const char *aligning = !is_alignment_changed(elf) ? "" :
			       options->align		  ? "align" :
							    "unalign";

	return cli_format("%s%s%s%s", marking, headers, *marking && *aligning ? ", " : "",
			  aligning);
}

enum file_status change_file(const struct options *options, struct target *target,
			     struct hp_elf *elf)
{
	const char *path = target->paths[0];
	const char *changes;
	char checksum[PATH_MAX];
	bool ok;

	if (!edit_headers(options, elf, path))
		return STATUS_FAILED;
	if (!hp_elf_is_changed(elf)) {
		if (target->is_named && (options->dry_run || options->verbose))
			say("%s: nothing to change", path);
		return STATUS_UNCHANGED;
	}
	for (size_t i = 0; i < target->nr_paths; i++) {
		if (!hp_elf_breaks_checksum(elf, target->paths[i], checksum))
			continue;
		complain(
			"%s: %s, since it would no longer match its FIPS checksum %s; hugepagectl run needs no edit",
			target->paths[i], target->is_named ? "not edited" : "warning: skipped",
			checksum);
		return target->is_named ? STATUS_FAILED : STATUS_SKIPPED;
	}
	changes = describe(options, elf);
	ok = options->dry_run || save(options, elf, target);
	if (ok && (options->dry_run || options->verbose))
		say("%s: %s%s", path, options->dry_run ? "would " : "", changes);
	return ok ? STATUS_CHANGED : STATUS_FAILED;
}
