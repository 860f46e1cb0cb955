#include "hugepagectl/plan/remedy.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <unistd.h>

#include "hugepagectl/host/fitness.h"
#include "hugepagectl/plan/shortfall.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/shell.h"
#include "libhp/base/sys.h"
#include "libhp/cache/cache.h"
#include "libhp/elf/alignment.h"
#include "libhp/elf/edit.h"
#include "libhp/elf/save.h"

#define MIB_PER_PAGE (long)(HP_HUGE_SIZE >> 20)

static char *nothing(void)
{
	return cli_text("%s", "");
}

/* @start, and then @path as a word of the shell. */
static char *command_on(const char *sudo, const char *start, const char *path)
{
	char *word = cli_must(hp_shell_quote(path)),
	     *command = cli_text("%s%s %s", sudo, start, word);

	free(word);
	return command;
}

static char *make_room(const struct shortfall *shortfall)
{
	char *command, *owners, *remedy;

	if (!shortfall->nr_missing)
		return cli_text("run it again; the pool has enough free pages now");
	command = shortfall_command(shortfall);
	owners = shortfall_name_owners(shortfall);
	if (shortfall_calls_for_prune(shortfall))
		remedy = cli_text("%s%s  # %s", cli_sudo(), command, owners);
	else
		remedy = cli_text("%s%s", cli_sudo(), command);
	free(owners);
	free(command);
	return remedy;
}

char *remedy_of_cache_max(const struct hp_settings *settings, long nr_pages)
{
	if (nr_pages * HP_HUGE_SIZE <= settings->cache_max)
		return NULL;
	return cli_text("export HUGEPAGE_CACHE_MAX=%ldM", nr_pages * MIB_PER_PAGE);
}

static char *make_room_in_cache(const struct hp_settings *settings, long nr_pages)
{
	char *raise = remedy_of_cache_max(settings, nr_pages);

	return raise ? raise :
		       cli_text(
			       "use a mount with a larger size=, or end other jobs that use this one");
}

/* The command that sets the cgroup's @file to @bytes and @nr_pages more. */
static char *raise_limit(const char *file, long bytes, long nr_pages)
{
	char *start = cli_text("echo %ldM | sudo tee", (bytes >> 20) + nr_pages * MIB_PER_PAGE);
	char *command = command_on("", start, file);

	free(start);
	return command;
}

char *remedy_of_pool_limit(const struct hp_cgroup *cgroup, long nr_pages)
{
	return raise_limit(cgroup->file, cgroup->used_bytes, nr_pages);
}

char *remedy_of_memory_limit(const struct hp_cgroup *cgroup, long nr_pages)
{
	return raise_limit(cgroup->memory_file, cgroup->memory_bytes, nr_pages);
}

static char *make_room_in_cgroup(const struct hp_cgroup *cgroup, long nr_pages)
{
	if (hp_cgroup_pages_left(cgroup) < nr_pages)
		return remedy_of_pool_limit(cgroup, nr_pages);
	if (cgroup->memory_bytes != HP_NO_LIMIT)
		return remedy_of_memory_limit(cgroup, nr_pages);
	return cli_text("%s", hp_reason_remedy(HP_CGROUP_LIMIT));
}

char *remedy_of_no_mount(const char *sudo)
{
	return cli_text("%s%shugepagectl pool reserve 0  # any size mounts the cache", sudo,
			cli_bin());
}

static char *get_cache(const struct hp_host *host, const struct hp_settings *settings)
{
	const char *mount = settings->cache ? settings->cache : HP_CACHE_MOUNT;
	struct hp_fitness fitness = fitness_of(host, mount);
	bool is_wrong = fitness.backend == HP_SMALL || fitness.fault == HP_MOUNT_NOEXEC;

	if (!settings->cache && (is_wrong || fitness.backend != HP_POOL))
		return remedy_of_no_mount(cli_sudo());
	if (is_wrong)
		return cli_text(
			"unset HUGEPAGE_CACHE  # it must be on tmpfs or a 2 MiB hugetlbfs, and not noexec");
	if (fitness.fault == HP_MOUNT_READ_ONLY)
		return cli_text("mount %s writable; in a systemd unit, add it to ReadWritePaths=",
				mount);
	if (fitness.fault == HP_MOUNT_NOT_WRITABLE)
		return command_on("sudo ", "chmod 1777", mount);
	return cli_text(
		"let the program create files in %s; its sandbox or security policy forbids that",
		mount);
}

bool remedy_needs_plan(enum hp_reason reason)
{
	return reason == HP_POOL_EMPTY || reason == HP_POOL_SHORT || reason == HP_OVER_BUDGET ||
	       reason == HP_CACHE_FULL || reason == HP_CGROUP_LIMIT || reason == HP_SHM_UNSUPPORTED;
}

char *remedy_of_host(const struct hp_settings *settings, const struct plan *plan,
		     enum hp_reason reason)
{
	struct shortfall shortfall;
	struct hp_host host;
	char *remedy;

	if (reason == HP_SHM_UNSUPPORTED && !plan->nr_pages)
		return cli_text("add copy or pool to HUGEPAGE_BACKEND (run --backend)");
	if ((!remedy_needs_plan(reason) && reason != HP_NO_CACHE) || hp_host_read(HP_LIVE, &host))
		return cli_text("%s", hp_reason_remedy_under(settings, reason));
	shortfall = shortfall_measure(&host, settings, plan);
	if (reason == HP_NO_CACHE)
		remedy = get_cache(&host, settings);
	else if (reason == HP_CACHE_FULL)
		remedy = make_room_in_cache(
			settings, (plan->nr_pages ? plan->nr_shared_pages : plan->nr_shm_pages) +
					  shortfall.nr_busy);
	else if (reason == HP_CGROUP_LIMIT)
		remedy = make_room_in_cgroup(&host.cgroup, plan->nr_pages);
	else
		remedy = make_room(&shortfall);
	hp_host_free(&host);
	if (reason == HP_SHM_UNSUPPORTED) {
		char *command = remedy;

		remedy = cli_text("%s  # or without root: run --backend copy", command);
		free(command);
	}
	return remedy;
}

static bool has_page(const struct hp_object *object, size_t index, bool edges)
{
	struct hp_segment segment;

	return hp_segment_describe(object, index, edges, &segment) &&
	       hp_segment_movable(&segment).count;
}

/* Edges can take smaller code too, but too little of it to be worth the advice. */
static char *use_edges(const struct hp_settings *settings, const struct hp_elf *elf, size_t index,
		       uintptr_t address)
{
	struct hp_object object = hp_elf_object(elf);

	object.bias = address - elf->phdr[index].p_vaddr;
	if (settings->edges || elf->phdr[index].p_filesz < HP_HUGE_SIZE ||
	    !has_page(&object, index, true))
		return nothing();
	return cli_text("run with --edges");
}

/* --replace works on a running program too. */
static char *edit_command(const struct hp_elf *elf, const char *path)
{
	bool replaces = hp_elf_is_linked(elf) || elf->is_program;
	char *copy = cli_text("%s", path);
	bool may_write = !access(replaces ? dirname(copy) : path, W_OK);
	char *sudo = cli_text("sudo %s", cli_bin());
	char *command = command_on(
		may_write ? "" : sudo,
		elf->is_program ? "hugepageedit --align --replace" : "hugepageedit --align", path);

	free(sudo);
	free(copy);
	return command;
}

/* Changes the headers of @elf in memory, to see whether the editor could. */
static char *align(const struct hp_settings *settings, struct hp_elf *elf, const char *path,
		   size_t index)
{
	struct hp_object object = hp_elf_object(elf);
	char *command, *remedy;

	if (hp_elf_is_aligned(elf) || hp_elf_align(elf) || !hp_loads_aligned(path, elf))
		return nothing();
	command = edit_command(elf, path);
	if (settings->edges || has_page(&object, index, false) || !has_page(&object, index, true))
		return command;
	remedy = cli_text("%s  # then run with --edges", command);
	free(command);
	return remedy;
}

bool remedy_is_of_file(enum hp_reason reason)
{
	return reason == HP_NO_WHOLE_PAGE || reason == HP_RANDOM_PHASE ||
	       reason == HP_THP_UNALIGNED;
}

char *remedy_of_file(const struct launch *launch, enum hp_reason reason, const char *path,
		     size_t index, uintptr_t address)
{
	struct hp_settings settings;
	struct hp_elf elf;
	char *remedy;

	launch_settings(launch, &settings);
	if (hp_elf_open(path, &elf) || index >= elf.nr_phdr)
		remedy = nothing();
	else if (reason == HP_NO_WHOLE_PAGE)
		remedy = use_edges(&settings, &elf, index, address);
	else if (reason == HP_RANDOM_PHASE && launch->values[HP_VAR_ALIGN] && !elf.is_program)
		remedy = cli_text("run without --align=off");
	else
		remedy = align(&settings, &elf, path, index);
	hp_elf_close(&elf);
	return remedy;
}
