#include "hugepagectl/plan/remedy.h"

#include <libgen.h>
#include <string.h>
#include <unistd.h>

#include "hugepagectl/plan/shortfall.h"
#include "hugepagectl/util/cli.h"
#include "libhp/elf/alignment.h"
#include "libhp/elf/edit.h"
#include "libhp/elf/save.h"

#define MIB_PER_PAGE (long)(HP_HUGE_SIZE >> 20)

const char *remedy_of_cache_max(const struct hp_settings *settings, long nr_pages)
{
	if (nr_pages * HP_HUGE_SIZE <= settings->cache_max)
		return NULL;
	return cli_format("export HUGEPAGE_CACHE_MAX=%ldM", nr_pages * MIB_PER_PAGE);
}

const char *remedy_of_limit(const char *file, long bytes, long nr_pages)
{
	return cli_format("echo %ldM | sudo tee %s", (bytes >> 20) + nr_pages * MIB_PER_PAGE,
			  cli_quote(file));
}

const char *remedy_of_no_mount(const char *sudo)
{
	return cli_format("%s%shugepagectl pool reserve 0  # any size mounts the cache", sudo,
			  cli_bin());
}

static const char *get_cache(const struct hp_settings *settings)
{
	const char *mount = settings->cache ? settings->cache : HP_CACHE_MOUNT;
	struct hp_fitness fitness = hp_mount_judge_directory(mount);
	bool is_wrong = fitness.backend == HP_SMALL || fitness.fault == HP_MOUNT_NOEXEC;

	if (!settings->cache && (is_wrong || fitness.backend != HP_POOL))
		return remedy_of_no_mount(cli_sudo());
	if (is_wrong)
		return "unset HUGEPAGE_CACHE  # it must be on tmpfs or a 2 MiB hugetlbfs, and not noexec";
	if (fitness.fault == HP_MOUNT_READ_ONLY)
		return cli_format("mount %s writable; in a systemd unit, add it to ReadWritePaths=",
				  mount);
	if (fitness.fault == HP_MOUNT_NOT_WRITABLE)
		return cli_format("sudo chmod 1777 %s", cli_quote(mount));
	return cli_format(
		"let the program create files in %s; its sandbox or security policy forbids that",
		mount);
}

static const char *make_room(const struct hp_host *host, const struct hp_settings *settings,
			     const struct plan *plan, enum hp_reason reason)
{
	struct shortfall shortfall = shortfall_measure(host, settings, plan);
	long nr_in_images =
		(plan->nr_pages ? plan->nr_shared_pages : plan->nr_shm_pages) + shortfall.nr_busy;
	struct hp_limit pool = host->pool_limit, memory = host->memory_limit;

	if (reason == HP_CACHE_FULL)
		return remedy_of_cache_max(settings, nr_in_images) ?:
			       "use a mount with a larger size=, or end other jobs that use this one";
	if (reason == HP_CGROUP_LIMIT && hp_limit_pages_left(pool) < plan->nr_pages)
		return remedy_of_limit(pool.file, pool.used_bytes, plan->nr_pages);
	if (reason == HP_CGROUP_LIMIT)
		return memory.file ? remedy_of_limit(memory.file, memory.bytes, plan->nr_pages) :
				     hp_reason_remedy(reason);
	if (!shortfall.nr_missing)
		return "run it again; the pool has enough free pages now";
	return cli_format("%s%s%s%s", cli_sudo(), shortfall_command(&shortfall),
			  shortfall.prunable ? "  # " : "", shortfall.prunable ?: "");
}

const char *remedy_of_host(const struct hp_settings *settings, const struct plan *plan,
			   enum hp_reason reason)
{
	struct hp_host host;

	if (reason == HP_NO_CACHE)
		return get_cache(settings);
	if (reason == HP_SHM_UNSUPPORTED && !plan->nr_pages)
		return "add copy or pool to HUGEPAGE_BACKEND (run --backend)";
	if (!(REMEDY_NEEDS_PLAN & HP_REASON_BIT(reason)) || hp_host_read(HP_LIVE, &host))
		return hp_reason_remedy_under(settings, reason);
	return cli_format("%s%s", make_room(&host, settings, plan, reason),
			  reason == HP_SHM_UNSUPPORTED ? "  # or without root: run --backend copy" :
							 "");
}

/* Edges can take smaller code too, but too little of it to be worth the advice. */
static bool gains_by_edges(const struct hp_elf *elf, size_t index, uintptr_t address)
{
	struct hp_object object = hp_elf_object(elf);
	struct hp_segment segment;

	object.bias = address - elf->phdr[index].p_vaddr;
	return elf->phdr[index].p_filesz >= HP_HUGE_SIZE &&
	       hp_segment_describe(&object, index, true, &segment) &&
	       hp_segment_movable(&segment).count;
}

/* Changes the headers of @elf in memory, to see whether the editor could. */
static const char *align(struct hp_elf *elf, const char *path)
{
	bool replaces = hp_elf_is_linked(elf) || elf->is_program;
	bool may_write = !access(replaces ? dirname(cli_keep(strdup(path))) : path, W_OK);

	if (hp_elf_is_aligned(elf) || hp_elf_align(elf) || !hp_loads_aligned(path, elf))
		return "";
	/* --replace works on a running program too. */
	return cli_format("%s%shugepageedit --align %s%s", may_write ? "" : "sudo ",
			  may_write ? "" : cli_bin(), elf->is_program ? "--replace " : "",
			  cli_quote(path));
}

bool remedy_is_of_file(enum hp_reason reason)
{
	return reason == HP_NO_WHOLE_PAGE || reason == HP_RANDOM_PHASE ||
	       reason == HP_THP_UNALIGNED;
}

const char *remedy_of_file(const struct launch *launch, enum hp_reason reason, const char *path,
			   size_t index, uintptr_t address)
{
	struct hp_settings settings;
	const char *remedy;
	struct hp_elf elf;

	launch_settings(launch, &settings);
	if (hp_elf_open(path, &elf) || index >= elf.nr_phdr)
		remedy = "";
	else if (reason == HP_NO_WHOLE_PAGE)
		remedy = !settings.edges && gains_by_edges(&elf, index, address) ?
				 "run with --edges" :
				 "";
	else if (reason == HP_RANDOM_PHASE && launch->values[HP_VAR_ALIGN] && !elf.is_program)
		remedy = "run without --align=off";
	else
		remedy = align(&elf, path);
	hp_elf_close(&elf);
	return remedy;
}
