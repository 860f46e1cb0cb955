/* The parser of profiles, and the choice of pages that follows from whatever it accepts. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "libhp/profile/hot.h"

#define NR_PAGES 100

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool is_true)
{
	if (!is_true)
		abort();
}

static bool holds(const struct hp_extents *extents, uintptr_t page)
{
	hp_extents_foreach(extent, extents)
		if (hp_span_has(*extent, page))
			return true;
	return false;
}

/* Every hot page is kept, and nothing that the segment did not have. */
static void pick_pages(struct hp_profile *profile, struct hp_profile_file *file, uintptr_t bias)
{
	const Elf64_Phdr code = { PT_LOAD, PF_R | PF_X, .p_filesz = NR_PAGES * HP_HUGE_SIZE,
				  .p_memsz = NR_PAGES * HP_HUGE_SIZE };
	struct hp_object object = { &code, 1, bias, 4096, .path = file->name };
	struct hp_notes notes = { file->build_id, false };
	struct hp_listed listed = hp_profile_find(profile, &object, &notes, file->size);
	struct hp_segment all, hot;

	require(listed.file && !listed.is_stale);
	hp_segment_describe(&object, 0, false, &all);
	hp_extents_cut(&all.pages, (struct hp_span){ 9 * HP_HUGE_SIZE, 10 * HP_HUGE_SIZE });
	hot = all;
	hp_segment_narrow(&(struct hp_settings){ .profile = profile }, &(struct hp_contents){ 0 },
			  listed, &hot);
	hp_extents_foreach_page(page, &all.pages)
		require(holds(&hot.pages, page) ||
			hp_page_samples(listed.file, &all, page) < profile->threshold);
	hp_extents_foreach_page(page, &hot.pages)
		require(holds(&all.pages, page));
}

/* The text gets memory of just the size that the parser may touch. */
static size_t parse(const uint8_t *data, size_t size, const char *line_end)
{
	struct hp_profile *profile = calloc(1, sizeof(*profile));
	size_t len = 0, nr_newlines = 0;
	struct hp_text_error error;
	char *text;

	for (size_t i = 0; i < size; i++)
		nr_newlines += data[i] == '\n';
	text = malloc(size + nr_newlines * (strlen(line_end) - 1) + 1);
	require(profile && text);
	for (size_t i = 0; i < size; i++) {
		if (data[i] != '\n')
			text[len++] = (char)data[i];
		for (const char *c = line_end; data[i] == '\n' && *c; c++)
			text[len++] = *c;
	}
	if (hp_profile_parse(profile, text, len, &error))
		for (size_t i = 0; i < profile->nr_files && i < 4; i++)
			pick_pages(profile, &profile->files[i], size % 512 * 4096);
	free(text);
	free(profile);
	return error.text ? error.line + 1 : 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	size_t mistake = parse(data, size, "\n");

	require(memchr(data, '\r', size) || parse(data, size, "\r\n") == mistake);
	return 0;
}
