#include "hugepagectl/status/require.h"

#include <sys/param.h>
#include <unistd.h>

#include "hugepagectl/attach/attach.h"
#include "hugepagectl/attach/common/objects.h"
#include "hugepagectl/attach/common/swap.h"
#include "hugepagectl/host/hostwide/mode.h"
#include "hugepagectl/proc/environment.h"
#include "hugepagectl/spawn/locate.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/string.h"
#include "libhp/cache/cache.h"
#include "libhp/plan/choice.h"
#include "libhp/profile/profile.h"

/* One process, with the settings of its runtime. */
struct study {
	struct requirement *requirement;
	struct remote remote;
	bool has_runtime;
	struct hp_settings settings;
};

static const struct hp_settings all_code = { .libraries = true,
					     .program = true,
					     .kinds = 1U << HP_CODE,
					     .backends = { HP_SHM },
					     .nr_backends = 1 };

bool requirement_parse(const struct cli_option *option, const char *text)
{
	struct requirement *requirement = option->context;
	char *end;

	requirement->is_given = true;
	requirement->percent = strtod(text, &end);
	if (end > text && !end[*end == '%'] && requirement->percent >= 0 &&
	    requirement->percent <= 100)
		return true;
	cli_warn("--require takes a percentage from 0 to 100, not '%s'", text);
	return false;
}

static bool has_runtime(const struct mappings *mappings)
{
	for (size_t i = 0; i < mappings->count; i++)
		if (hp_string_starts(hp_string_base_name(mappings->items[i].path), PRELOAD_NAME))
			return true;
	return false;
}

/* A server that sets its title writes over its environment. Then nothing is known of its settings.
 */
static void read_settings(struct study *study, char *const *envp)
{
	char *program = realpath(process_path(study->remote.pid, "exe").text, NULL);
	const char *root = cli_format("%s", process_path(study->remote.pid, "root").text);
	struct hp_values values = hostwide_values_for(root, (const char *[]){ program, NULL });

	study->settings = all_code;
	if ((hp_values_read(&values, envp) || hostwide_is_on(root)) && study->has_runtime) {
		hp_settings_make(&study->settings, &values);
		hp_profile_load(&study->settings, &(struct hp_text_error){ 0 });
	}
	free(program);
}

/* What the settings and the file show. Only the runtime's log can tell why a backend failed. */
static hp_reasons find_reasons(const struct study *study, const struct loaded *loaded,
			       const struct hp_segment *whole)
{
	const struct hp_settings *settings = &study->settings;
	enum hp_reason reason = hp_segment_select(settings, &loaded->object, whole);
	struct hp_move move = { .settings = settings };
	struct hp_segment segment;

	if (attach_check_switches(&study->remote, HP_THP) == HP_THP_DISABLED)
		return HP_REASON_BIT(HP_THP_DISABLED);
	if (reason || !loaded_start_move(&study->remote, loaded, whole->index, &segment, &move))
		return HP_REASON_BIT(reason ? reason : HP_NOT_SELECTED);
	if (move.samples && !move.outcome.reasons &&
	    hp_extents_len(&move.segment.pages) < hp_extents_len(&segment.pages))
		return HP_REASON_BIT(HP_COLD);
	if (!move.segment.pages.count)
		return move.outcome.reasons;
	if (study->remote.memory >= 0 &&
	    swap_finds_patch(&study->remote, &move.source, hp_extents_hull(&move.segment.pages)))
		return HP_REASON_BIT(HP_MODIFIED);
	return hp_backend_choose(settings, &move.segment, 0, &move.outcome.reasons) == HP_SMALL ?
		       move.outcome.reasons :
		       0;
}

static bool is_untouched(const struct remote *remote, uintptr_t page)
{
	uint64_t entries[HP_HUGE_SIZE / 4096], any = 0;
	size_t count = HP_HUGE_SIZE / getpagesize(), len = count * sizeof(*entries);

	if (pread(remote->pagemap, entries, len, (off_t)(page / HP_HUGE_SIZE * len)) !=
	    (ssize_t)len)
		return false;
	while (count--)
		any |= entries[count];
	return !(any >> 62); /* neither present nor swapped */
}

/*
 * smaps shows a page of a forked child only once that has used it. Our copies are made of huge
 * pages. But thp may have failed, so there we read a byte, which maps what the page cache has.
 */
static size_t huge_bytes(struct remote *remote, const struct hp_extents *pages)
{
	bool has_read = false;
	size_t sum = 0;

	hp_extents_foreach_page(page, pages) {
		const struct hp_mapping *mapping = mappings_at(&remote->mappings, page);
		bool is_copy = mapping && hp_cache_origin(mapping->path).backend == HP_SHM;

		if (is_copy && is_untouched(remote, page))
			sum += HP_HUGE_SIZE;
		else if (mapping && mapping->is_advised && is_untouched(remote, page))
			has_read |= remote_read(remote, page, &(char){ 0 }, 1);
	}
	if (has_read) {
		mappings_free(&remote->mappings);
		mappings_read_huge(remote->pid, &remote->mappings);
	}
	hp_extents_foreach(extent, pages)
		sum += mappings_huge_bytes(&remote->mappings, *extent);
	return MIN(sum, hp_extents_len(pages));
}

/* Returns an entry to complete, unless all of @pages are huge. */
static struct missing *count(struct study *study, const struct loaded *loaded,
			     const struct hp_extents *pages)
{
	struct requirement *requirement = study->requirement;
	size_t movable = hp_extents_len(pages), huge = huge_bytes(&study->remote, pages);
	struct missing *missing;

	requirement->movable_bytes += movable;
	requirement->huge_bytes += huge;
	if (huge == movable)
		return NULL;
	missing = cli_append(requirement->missing, requirement->nr_missing);
	*missing = (struct missing){ study->remote.pid, cli_format("%s", loaded->path),
				     movable - huge, study->has_runtime, 0 };
	return missing;
}

static void study_object(struct study *study, const struct loaded *loaded)
{
	struct hp_move move = { .settings = &all_code };
	struct hp_segment segment;
	struct missing *missing;
	struct hp_extents pages;

	if (loaded->reason) {
		hp_extents_set(&pages, loaded->on_file.span);
		missing = count(study, loaded, &pages);
		if (missing)
			missing->reasons = HP_REASON_BIT(loaded->reason);
		return;
	}
	for (size_t i = 0; i < loaded->object.nr_phdr; i++) {
		if (!loaded_start_move(&study->remote, loaded, i, &segment, &move) ||
		    hp_backend_choose(&all_code, &move.segment, 0, &move.outcome.reasons) ==
			    HP_SMALL)
			continue;
		pages = hp_segment_movable(&move.segment);
		missing = count(study, loaded, &pages);
		if (missing)
			missing->reasons = find_reasons(study, loaded, &segment);
	}
}

static void study_process(struct requirement *requirement, pid_t pid)
{
	struct study study = { .requirement = requirement };
	char **envp = hp_environment_read(process_path(pid, "environ").text);
	struct objects objects;

	remote_open(&study.remote, pid);
	mappings_free(&study.remote.mappings);
	mappings_read_huge(pid, &study.remote.mappings);
	study.has_runtime = has_runtime(&study.remote.mappings);
	read_settings(&study, envp);
	objects_find(&study.remote, &objects);
	for (size_t i = 0; i < objects.count; i++)
		study_object(&study, &objects.items[i]);
	objects_free(&objects);
	hp_profile_unload(&study.settings);
	remote_close(&study.remote);
}

void requirement_measure(struct requirement *requirement, const struct status *status)
{
	for (size_t i = 0; i < status->nr_processes; i++)
		study_process(requirement, status->processes[i].pid);
}

bool requirement_is_met(const struct requirement *requirement)
{
	return (double)requirement->huge_bytes * 100 >=
	       (double)requirement->movable_bytes * requirement->percent;
}
