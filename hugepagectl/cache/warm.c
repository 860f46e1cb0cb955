#include "hugepagectl/cache/warm.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "hugepagectl/plan/remedy.h"
#include "hugepagectl/plan/trial.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/proc.h"
#include "libhp/elf/file.h"

/* Images stay mapped until all are made, or in a short pool each would evict the one before. */
struct held {
	struct hp_span *mappings;
	size_t count;
	hp_reasons reasons; /* why some could not be made */
};

static void release(struct held *held)
{
	for (size_t i = 0; i < held->count; i++)
		munmap((void *)held->mappings[i].start, hp_span_len(held->mappings[i]));
	free(held->mappings);
}

/* An access control list can deny somebody what the mode gives to all, or let them write. */
static bool gives_all(const char *path, mode_t rights)
{
	struct stat st;

	return !stat(path, &st) && (st.st_mode & rights) == rights &&
	       getxattr(path, "system.posix_acl_access", NULL, 0) < 0;
}

/* Whether every user can read the file, and not every user can write it. */
static bool is_public(const struct hp_elf *elf)
{
	struct hp_fd_link link = hp_proc_fd_link(elf->fd);
	char *path = realpath(link.path, NULL), *slash;
	bool is_open =
		path && gives_all(link.path, S_IRGRP | S_IROTH) && !(elf->stat.st_mode & S_IWOTH);

	while (is_open && (slash = strrchr(path, '/')) > path) {
		*slash = '\0';
		is_open = gives_all(path, S_IXGRP | S_IXOTH);
	}
	free(path);
	return is_open;
}

static bool warm_segment(const struct hp_settings *settings, const char *path,
			 const struct hp_segment_plan *segment, uintptr_t offset, struct held *held)
{
	struct hp_remap_outcome outcome = { .reasons = HP_REASON_BIT(HP_FILE_CHANGED) };
	struct hp_settings own = *settings;
	size_t index = segment->segment.index;
	struct hp_object object;
	struct hp_elf elf;

	own.backends[0] = segment->backend;
	own.nr_backends = 1;
	if (!hp_elf_open(path, &elf) && index < elf.nr_phdr) {
		object = hp_elf_object(&elf);
		object.path = path;
		object.bias = offset;
		own.fills_for_all = !geteuid() && !own.image_per_node && is_public(&elf);
		outcome = hp_trial_segment(&own, &object, index, elf.fd,
					   cli_append(held->mappings, held->count));
	}
	hp_elf_close(&elf);
	for (enum hp_reason reason = 0; !outcome.shared && reason < HP_NR_REASONS; reason++)
		if (outcome.reasons & HP_REASON_BIT(reason))
			cli_warn("%s: %s", path, hp_reason_text(reason));
	held->reasons |= outcome.shared ? 0 : outcome.reasons;
	return outcome.shared;
}

static bool warm_file(const struct hp_settings *settings, const struct planned_file *file,
		      struct held *held)
{
	bool is_warm = true;

	for (size_t i = 0; i < file->nr_segments; i++) {
		if (!file->segments[i].is_shared)
			continue;
		if (file->place.forecast != HP_OFFSET_KNOWN) {
			cli_warn(
				"%s: its offset depends on who loads it; use 'hugepagectl cache warm -- COMMAND'",
				file->path);
			return false;
		}
		for (size_t j = 0; j < file->place.nr_offsets; j++)
			is_warm &= warm_segment(settings, file->path, &file->segments[i],
						file->place.offsets[j], held);
	}
	return is_warm;
}

bool warm_images(const struct hp_settings *settings, const struct plan *plan)
{
	struct hp_settings own = *settings;
	struct held held = { 0 };
	bool is_warm = true;

	/* The plan holds only the files that --only and --skip let through. */
	own.only = own.skip = NULL;
	own.always_copies = true;
	for (size_t i = 0; i < plan->nr_files; i++)
		is_warm &= warm_file(&own, &plan->files[i], &held);
	release(&held);
	for (; held.reasons; held.reasons &= held.reasons - 1) {
		const char *remedy = remedy_of_host(&own, plan, hp_reason_first(held.reasons));

		if (*remedy) {
			fputs("hugepagectl: remedy: ", stderr);
			cli_print_command(stderr, remedy);
		}
	}
	return is_warm;
}
