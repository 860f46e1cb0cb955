#include "hugepagectl/proc/usage.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "hugepagectl/proc/mappings.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/map.h"

/* A shared image, or a private one. */
static bool is_image(const struct hp_mapping *mapping)
{
	return mapping->inode && mapping_may_be_moved(mapping);
}

/*
 * Moved code has lost its name, but lies between mappings of its file; or, when the program's first
 * page has moved too, just below one that does not start the file.
 */
static const struct hp_mapping *owner_of(const struct mappings *mappings, size_t i)
{
	const struct hp_mapping *code = &mappings->items[i], *below, *above;

	if (!mapping_may_be_moved(code))
		return code;
	if (!is_image(code) && !code->is_advised)
		return NULL;
	below = mappings_next_file(mappings, i, -1);
	above = mappings_next_file(mappings, i, 1);
	if (above && above->offset)
		return below && below->inode == above->inode ? below : above;
	if (is_image(code))
		return below ? below : code;
	return NULL;
}

static void count_code(struct hp_file_usage *file, const struct hp_mapping *code)
{
	file->code_bytes += hp_span_len(code->span);
	file->huge_bytes += code->huge_bytes;
	if (is_image(code))
		file->bytes_on[code->is_hugetlb ? HP_POOL : HP_SHM] += code->huge_bytes;
	else if (code->is_advised)
		file->bytes_on[code->inode ? HP_THP : HP_COPY] += code->huge_bytes;
	file->shared |= mapping_is_image(code);
	if (mapping_may_be_moved(code))
		file->moved =
			(struct hp_span){ file->moved.end ? file->moved.start : code->span.start,
					  code->span.end };
}

void hp_usage_count(const struct mappings *mappings, struct hp_usage *usage)
{
	struct map paths = { 0 };

	*usage = (struct hp_usage){ 0 };
	for (size_t i = 0; i < mappings->count; i++) {
		const struct hp_mapping *code = &mappings->items[i];
		const struct hp_mapping *owner =
			code->prot & PROT_EXEC ? owner_of(mappings, i) : NULL;
		size_t index;

		if (!owner)
			continue;
		index = map_index(&paths, "%s", owner->path);
		if (index >= usage->nr_files)
			*cli_append(usage->files, usage->nr_files) =
				(struct hp_file_usage){ .path = cli_must(strdup(owner->path)),
							.mapped_at = owner->span.start,
							.mapped_offset = owner->offset };
		count_code(&usage->files[index], code);
		usage->code_bytes += hp_span_len(code->span);
		usage->huge_bytes += code->huge_bytes;
	}
	map_free(&paths);
}

int hp_usage_read(pid_t pid, struct hp_usage *usage)
{
	struct mappings mappings;
	int err = mappings_read_huge(pid, &mappings);

	*usage = (struct hp_usage){ 0 };
	if (!err)
		hp_usage_count(&mappings, usage);
	mappings_free(&mappings);
	return err;
}

void hp_usage_free(struct hp_usage *usage)
{
	for (size_t i = 0; i < usage->nr_files; i++)
		free(usage->files[i].path);
	free(usage->files);
	*usage = (struct hp_usage){ 0 };
}
