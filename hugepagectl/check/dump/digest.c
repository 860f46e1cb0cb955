#include "hugepagectl/check/dump/digest.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "libhp/base/hash.h"
#include "libhp/headers/headers.h"
#include "libhp/profile/profile.h"

static json_t *describe_hash(struct hp_hash hash)
{
	return json_sprintf("%016" PRIx64 "%016" PRIx64, hash.high, hash.low);
}

static void hash_file(struct hp_hash *hash, int fd, struct hp_span bytes)
{
	while (hp_span_len(bytes)) {
		uint64_t words[4096] = { 0 };
		ssize_t len = pread(fd, words, MIN(sizeof(words), hp_span_len(bytes)),
				    (off_t)bytes.start);

		if (len <= 0)
			return;
		for (size_t i = 0; i * sizeof(words[0]) < (size_t)len; i++)
			hp_hash_add(hash, words[i]);
		bytes.start += len;
	}
}

/* Without a build id, a digest of what the loader maps, except the headers, which marks change. */
json_t *digest_of_build(const struct hp_elf *elf)
{
	struct hp_object object = hp_elf_object(elf);
	struct hp_notes notes = { 0 };
	struct hp_hash hash = { 0 };
	char id[2 * sizeof(notes.build_id.bytes) + 1];

	hp_notes_read(elf->fd, &object, &notes);
	for (size_t i = 0; i < notes.build_id.len; i++)
		sprintf(id + 2 * i, "%02x", notes.build_id.bytes[i]);
	if (notes.build_id.len)
		return json_string(id);
	for (const Elf64_Phdr *phdr = elf->phdr; phdr < elf->phdr + elf->nr_phdr; phdr++) {
		struct hp_span bytes = { phdr->p_offset, phdr->p_offset + phdr->p_filesz };

		if (hp_span_has(bytes, elf->phdr_offset))
			bytes.start = elf->phdr_offset + elf->nr_phdr * sizeof(*phdr);
		if (phdr->p_type == PT_LOAD)
			hash_file(&hash, elf->fd, bytes);
	}
	return describe_hash(hash);
}

/* Of what it means, so that comments and line ends do not count. */
json_t *digest_of_profile(const char *path)
{
	struct hp_settings settings = { .profile_path = path };
	struct hp_text_error error;
	struct hp_hash hash = { 0 };

	if (!hp_profile_load(&settings, &error))
		return json_string(error.text);
	hp_hash_add(&hash, settings.profile->threshold);
	for (size_t i = 0; i < settings.profile->nr_files; i++) {
		const struct hp_profile_file *file = &settings.profile->files[i];

		hp_hash_bytes(&hash, (const unsigned char *)file->name, strlen(file->name));
		hp_hash_bytes(&hash, file->build_id.bytes, file->build_id.len);
		hp_hash_add(&hash, file->size);
		hp_hash_bytes(&hash, (const unsigned char *)file->blocks,
			      file->nr_blocks * sizeof(*file->blocks));
	}
	hp_profile_unload(&settings);
	return describe_hash(hash);
}
