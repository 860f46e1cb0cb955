/* The runtime's parsers and geometry, and the readers of its output. The first byte picks one. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "hugepagectl/proc/logfile.h"
#include "hugepagectl/proc/usage.h"
#include "libhp/base/maps.h"
#include "libhp/base/proc.h"
#include "libhp/elf/edit.h"
#include "libhp/format/format.h"
#include "libhp/headers/headers.h"
#include "libhp/settings/glob.h"
#include "libhp/text/mountinfo.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void fuzz_lines(char *text)
{
	char *envp[17] = { 0 }, *rest = text;
	struct hp_logged_outcome logged;
	struct hp_settings settings;
	struct hp_mapping mapping;

	for (size_t i = 0; i < 16 && rest; i++)
		envp[i] = strsep(&rest, "\n");
	hp_settings_parse(&settings, envp);
	if (settings.nr_backends > HP_NR_BACKENDS)
		abort();
	hp_glob_any(envp[0], envp[1] ? envp[1] : "");
	hp_mapping_parse(envp[0], &mapping);
	free(hp_format_name(envp[0]));
	if (!hp_logfile_parse(envp[0], &logged))
		hp_mountinfo_parse(envp[0], &(struct hp_mountinfo){ 0 });
}

static void fuzz_smaps(char *text, size_t size)
{
	FILE *file = fmemopen(text, size, "r");
	struct mappings mappings;
	struct hp_usage usage;

	if (!file)
		return;
	mappings_parse(file, &mappings);
	hp_usage_count(&mappings, &usage);
	hp_usage_free(&usage);
	mappings_free(&mappings);
	fclose(file);
}

static void plan_all(const struct hp_object *object, int fd)
{
	struct hp_settings settings = { 0 };
	struct hp_contents contents;
	struct hp_segment segment;
	struct hp_span pages;

	for (size_t i = 0; i < object->nr_phdr && i < 32; i++) {
		if (!hp_segment_describe(object, i, true, &segment))
			continue;
		pages = hp_extents_hull(&segment.pages);
		if ((pages.start | pages.end) % HP_HUGE_SIZE || segment.nr_parts > HP_MAX_PARTS ||
		    (!segment.reason && !hp_span_overlaps(pages, segment.bytes)))
			abort();
		hp_contents_read(fd, object, &segment, &contents);
		hp_segment_limit(&settings, &contents, &segment);
		for (size_t j = 0; j < contents.nr_payloads; j++)
			if (hp_extents_cut(&segment.pages, contents.payloads[j]))
				abort();
	}
}

/* Aligning and marking must be undone exactly, for any file that is accepted. */
static void fuzz_elf(const char *bytes, size_t size)
{
	int fd = memfd_create("fuzz", 0);
	struct hp_object object;
	struct hp_elf elf;

	if (write(fd, bytes, size) == (ssize_t)size &&
	    !hp_elf_open(hp_proc_fd_link(fd).path, &elf)) {
		object = hp_elf_object(&elf);
		plan_all(&object, fd);
		if (!hp_elf_can_unalign(&elf) && !hp_elf_align(&elf))
			hp_elf_unalign(&elf);
		if (hp_elf_is_changed(&elf))
			abort();
		hp_elf_close(&elf);
	}
	close(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *copy = size ? calloc(1, size) : NULL;
	struct hp_notes notes = { 0 };

	if (!copy)
		return 0;
	memcpy(copy, data + 1, --size);
	if (data[0] == 'l')
		fuzz_lines(copy);
	else if (data[0] == 's')
		fuzz_smaps(copy, size);
	else if (data[0] == 'e')
		fuzz_elf(copy, size);
	else if (data[0] == 'n')
		hp_notes_parse(&notes, data + 1, size, size % 2 ? 8 : 4);
	else
		plan_all(&(struct hp_object){ .phdr = (const Elf64_Phdr *)copy,
					      .nr_phdr = size / sizeof(Elf64_Phdr),
					      .page_size = 4096 },
			 -1);
	free(copy);
	return 0;
}
