/* The text of a profile. This runs inside the user's program, on whatever the file holds. */
#include <string.h>

#include "libhp/base/string.h"
#include "libhp/profile/profile.h"

#define MAX_NUMBER UINT32_MAX
#define MAX_OFFSET ((uint64_t)UINT32_MAX << HP_BLOCK_SHIFT)

/* Each function that reads a line returns NULL, or what is wrong with the line. */
struct parser {
	struct hp_profile *profile;
	char *rest; /* of the line, which ends with a NUL */
	bool has_header;
};

static char *take_word(struct parser *parser)
{
	char *word = parser->rest;

	while (*word == ' ')
		word++;
	parser->rest = strchrnul(word, ' ');
	if (*parser->rest)
		*parser->rest++ = '\0';
	return word;
}

static bool parse_number(const char *word, unsigned int base, uint64_t max, uint64_t *number)
{
	return hp_take_number(&word, base, number) && !*word && *number <= max;
}

static bool parse_byte(const char *digits, unsigned char *byte)
{
	uint64_t number;

	if (!digits[0] || !digits[1] ||
	    !parse_number((char[]){ digits[0], digits[1], '\0' }, 16, UINT8_MAX, &number))
		return false;
	*byte = number;
	return true;
}

static bool parse_build_id(const char *word, struct hp_build_id *id)
{
	for (; *word; word += 2)
		if (id->len == sizeof(id->bytes) || !parse_byte(word, &id->bytes[id->len++]))
			return false;
	return true;
}

/* Turns each \xNN into its byte. */
static bool parse_name(char *name)
{
	unsigned char *to = (unsigned char *)name;

	for (const char *from = name; *from; to++) {
		if (*from != '\\')
			*to = *from++;
		else if (from[1] == 'x' && parse_byte(from + 2, to) && *to)
			from += 4;
		else
			return false;
	}
	*to = '\0';
	return *name && !*strchrnul(name, '/');
}

static const char *read_header(struct parser *parser, const char *first)
{
	uint64_t version;

	if (strcmp(first, HP_PROFILE_MAGIC) != 0 ||
	    !parse_number(take_word(parser), 10, MAX_NUMBER, &version))
		return "this is not a profile, which starts with '" HP_PROFILE_MAGIC " 1'";
	parser->has_header = true;
	return version == HP_PROFILE_VERSION ? NULL : "this release reads only version 1";
}

static const char *read_threshold(struct parser *parser)
{
	uint64_t *threshold = &parser->profile->threshold;

	if (*threshold)
		return "there can be only one threshold";
	if (!parse_number(take_word(parser), 10, MAX_NUMBER, threshold) || !*threshold)
		return "the threshold must be a whole number from 1 to 4294967295";
	return NULL;
}

static const char *read_file(struct parser *parser)
{
	struct hp_profile *profile = parser->profile;
	char *name = take_word(parser);
	struct hp_profile_file *file;

	if (!profile->threshold)
		return "a 'threshold' line must come before the first file";
	if (profile->nr_files == HP_PROFILE_MAX_FILES)
		return "a profile can have at most 256 files";
	file = &profile->files[profile->nr_files++];
	file->name = name;
	file->blocks = profile->blocks + profile->nr_blocks;
	if (!parse_name(name))
		return "'file' needs a name without a directory, and with valid escapes";
	if (!parse_number(take_word(parser), 10, UINT64_MAX, &file->size))
		return "the file's size in bytes must follow its name";
	if (!parse_build_id(take_word(parser), &file->build_id))
		return "a build id is up to 32 pairs of hexadecimal digits";
	return NULL;
}

/* Format 1 has this line. Its numbers are not needed. */
static const char *skip_sure(struct parser *parser)
{
	uint64_t nr_samples;

	for (const char *word; *(word = take_word(parser));)
		if (!parse_number(word, 10, MAX_NUMBER, &nr_samples))
			return "'sure' takes whole numbers up to 4294967295";
	return NULL;
}

static const char *read_block(struct parser *parser, struct hp_profile_file *file,
			      const char *digits)
{
	struct hp_profile *profile = parser->profile;
	uint64_t offset, nr_samples;

	if (!parse_number(digits, 16, MAX_OFFSET, &offset) || offset % HP_BLOCK_SIZE)
		return "an offset must be a hexadecimal multiple of 0x10000";
	if (file->nr_blocks && offset >> HP_BLOCK_SHIFT <= file->blocks[file->nr_blocks - 1].number)
		return "each offset must be larger than the one before";
	if (!parse_number(take_word(parser), 10, MAX_NUMBER, &nr_samples))
		return "a number of samples, up to 4294967295, must follow the offset";
	if (profile->nr_blocks == HP_PROFILE_MAX_BLOCKS)
		return "a profile can have at most 16384 blocks";
	profile->blocks[profile->nr_blocks++] =
		(struct hp_block){ offset >> HP_BLOCK_SHIFT, nr_samples };
	file->nr_blocks++;
	return NULL;
}

static const char *read_entry(struct parser *parser, const char *first)
{
	struct hp_profile *profile = parser->profile;
	bool is_block = first[0] == '0' && (first[1] == 'x' || first[1] == 'X');
	struct hp_profile_file *file;

	if (!parser->has_header)
		return read_header(parser, first);
	if (strcmp(first, "threshold") == 0)
		return read_threshold(parser);
	if (strcmp(first, "file") == 0)
		return read_file(parser);
	if (!is_block && strcmp(first, "sure") != 0)
		return "a line must start with 'threshold', 'file', 'sure' or an offset such as 0x10000";
	if (!profile->nr_files)
		return "a 'file' line must come first";
	file = &profile->files[profile->nr_files - 1];
	return is_block ? read_block(parser, file, first + 2) : skip_sure(parser);
}

static const char *read_line(char *line, void *context)
{
	struct parser *parser = context;
	const char *first, *mistake;

	*strchrnul(line, '#') = '\0';
	parser->rest = line;
	first = take_word(parser);
	mistake = *first ? read_entry(parser, first) : NULL;
	if (!mistake && *take_word(parser))
		return "the line has too many words; a comment starts with '#'";
	return mistake;
}

bool hp_profile_parse(struct hp_profile *profile, char *text, size_t len,
		      struct hp_text_error *error)
{
	struct parser parser = { .profile = profile };

	if (!hp_text_parse(text, len, read_line, &parser, error))
		return false;
	return profile->threshold ||
	       hp_text_fail(error, 0,
			    parser.has_header ? "it has no 'threshold' line" : "it is empty");
}
