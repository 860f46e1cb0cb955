#include "hugepagectl/proc/usage.h"

#include <string.h>
#include <sys/mman.h>

#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/map.h"

/* A shared image, or a private one. */
static bool is_image(const struct hp_mapping *mapping)
{
	return mapping->inode && mapping_may_be_moved(mapping);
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
		const struct hp_mapping *owner;
		size_t index;

		/* The copy backend leaves its advice on the memory, and a JIT gives none. */
		if (!(code->prot & PROT_EXEC) || (!code->inode && !code->is_advised))
			continue;
		owner = mappings_owner(mappings, i);
		if (!owner && !code->inode)
			continue;
		owner = owner ? owner : code;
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
