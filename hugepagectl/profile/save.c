#include "hugepagectl/profile/save.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <string.h>
#include <unistd.h>

#include "hugepagectl/util/cli.h"

/* What the format's limits still allow. Hot files come first, so the coldest are left out. */
struct remaining {
	size_t nr_files, nr_blocks;
};

static void print_name(FILE *out, const char *name)
{
	for (const unsigned char *c = (const unsigned char *)name; *c; c++)
		fprintf(out, *c > ' ' && *c < 0x7f && *c != '\\' && *c != '#' ? "%c" : "\\x%02x",
			*c);
}

static void print_entry(FILE *out, const struct sampled_file *sampled, struct remaining *remaining)
{
	const struct hp_profile_file *entry = &sampled->entry;

	fputs("\nfile ", out);
	print_name(out, entry->name);
	fprintf(out, " %" PRIu64 "%s", entry->size, entry->build_id.len ? " " : "");
	for (size_t i = 0; i < entry->build_id.len; i++)
		fprintf(out, "%02x", entry->build_id.bytes[i]);
	fputc('\n', out);
	for (size_t i = 0; i < entry->nr_blocks && remaining->nr_blocks;
	     i++, remaining->nr_blocks--)
		fprintf(out, "0x%" PRIx64 " %" PRIu32 "\n",
			(uint64_t)entry->blocks[i].number << HP_BLOCK_SHIFT,
			entry->blocks[i].nr_samples);
	remaining->nr_files--;
}

/* A file with no hot page is left out, so that a new build of it stays small too. */
static bool can_be_hot(const struct summary *summary, const struct sampled_file *file)
{
	if (file->obstacle == HP_STATIC)
		return file->file->nr_samples >= summary->threshold;
	return sampled_file_count_hot(file, MOVABLE_EDGES, summary->threshold) ||
	       sampled_file_count_hot(file, MOVABLE_PLAIN, summary->threshold);
}

/* But if a listed file has its name, it would be taken for a new build of that one. */
static bool has_hot_file_called(const struct summary *summary, const bool *is_hot, const char *name)
{
	for (size_t i = 0; i < summary->nr_files; i++)
		if (is_hot[i] && hp_profile_names_match(summary->files[i].entry.name, name))
			return true;
	return false;
}

static void print_profile(FILE *out, const struct summary *summary)
{
	struct remaining remaining = { HP_PROFILE_MAX_FILES, HP_PROFILE_MAX_BLOCKS };
	bool *is_hot = cli_must(calloc(summary->nr_files + 1, sizeof(bool)));

	fprintf(out,
		HP_PROFILE_MAGIC " %d\n"
				 "# From hugepagectl profile --share %g, with %" PRIu64
				 " samples. See libhp-profile(5).\n"
				 "threshold %" PRIu64 "\n",
		HP_PROFILE_VERSION, summary->share, summary->recording->spaces.nr_samples,
		summary->threshold);
	for (size_t i = 0; i < summary->nr_files; i++)
		is_hot[i] = can_be_hot(summary, &summary->files[i]);
	for (size_t i = 0; i < summary->nr_files && remaining.nr_files; i++) {
		const struct hp_profile_file *entry = &summary->files[i].entry;

		if (is_hot[i] || (entry->name && has_hot_file_called(summary, is_hot, entry->name)))
			print_entry(out, &summary->files[i], &remaining);
	}
	free(is_hot);
}

static int fail(const char *path)
{
	return cli_error("cannot write %s: %s", path, strerror(errno));
}

/* A rename would replace a link or a device, such as /dev/stdout. */
static bool is_written_in_place(const char *path)
{
	struct stat st;

	return !lstat(path, &st) && !S_ISREG(st.st_mode);
}

int save_check(const char *path)
{
	struct stat st;

	if (!*path || path[strlen(path) - 1] == '/' || (!stat(path, &st) && S_ISDIR(st.st_mode)))
		return cli_error("-o takes the name of a file, not '%s'", path);
	return access(is_written_in_place(path) ? path : dirname(cli_keep(strdup(path))), W_OK) ?
		       fail(path) :
		       0;
}

static bool write_file(const char *path, const char *mode, const struct summary *summary)
{
	FILE *out = fopen(path, mode);
	bool is_written;

	if (!out)
		return false;
	print_profile(out, summary);
	is_written = !ferror(out);
	return !fclose(out) && is_written;
}

int save_profile(const char *path, const struct summary *summary)
{
	int status = 0;
	const char *temporary = cli_format("%s.%d.part", path, getpid());

	if (is_written_in_place(path))
		return write_file(path, "we", summary) ? 0 : fail(path);
	if (!write_file(temporary, "wxe", summary) || rename(temporary, path)) {
		status = fail(path);
		unlink(temporary);
	}
	return status;
}
