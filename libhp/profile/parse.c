/* The text of a profile. This runs inside the user's program, on whatever the file holds. */
#include <string.h>

#include "libhp/profile/profile.h"

#define MAX_NUMBER UINT32_MAX
#define MAX_OFFSET ((uint64_t)UINT32_MAX << HP_BLOCK_SHIFT)

/* Each function that reads a line returns NULL, or what is wrong with the line. */
struct parser {
	struct hp_profile *profile;
	char *rest; /* of the line, which ends with a NUL */
	bool has_header;
};

static bool is_space(char c)
{
	return c == ' ' || c == '\t';
}

/* Empty at the end of the line. */
static char *take_word(struct parser *parser)
{
	char *word;

	while (is_space(*parser->rest))
		parser->rest++;
	word = parser->rest;
	while (*parser->rest && !is_space(*parser->rest))
		parser->rest++;
	if (*parser->rest)
		*parser->rest++ = '\0';
	return word;
}

/* 16 for what is no digit in any base. */
static unsigned int digit_of(char c)
{
	if (c >= '0' && c <= '9')
		return c - '0';
	c |= 'a' - 'A';
	return c >= 'a' && c <= 'f' ? c - 'a' + 10 : 16;
}

static bool parse_number(const char *word, unsigned int base, uint64_t max, uint64_t *number)
{
	*number = 0;
	if (!*word)
		return false;
	for (; *word; word++)
		if (digit_of(*word) >= base || __builtin_mul_overflow(*number, base, number) ||
		    __builtin_add_overflow(*number, digit_of(*word), number))
			return false;
	return *number <= max;
}

static bool parse_byte(const char *digits, unsigned char *byte)
{
	if (digit_of(digits[0]) >= 16 || digit_of(digits[1]) >= 16)
		return false;
	*byte = digit_of(digits[0]) * 16 + digit_of(digits[1]);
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

static const char *read_line(struct parser *parser, char *line, size_t len)
{
	const char *first, *mistake;

	if (strlen(line) != len)
		return "a profile is plain text in UTF-8, but this line has a NUL byte";
	*strchrnul(line, '#') = '\0';
	parser->rest = line;
	first = take_word(parser);
	mistake = *first ? read_entry(parser, first) : NULL;
	if (!mistake && *take_word(parser))
		return "the line has too many words; a comment starts with '#'";
	return mistake;
}

bool hp_profile_parse(struct hp_profile *profile, char *text, size_t len,
		      struct hp_profile_error *error)
{
	static const char byte_order_mark[3] = { '\xef', '\xbb', '\xbf' };
	struct parser parser = { .profile = profile };
	size_t start = 0;

	*error = (struct hp_profile_error){ 0 };
	if (len >= sizeof(byte_order_mark) &&
	    !memcmp(text, byte_order_mark, sizeof(byte_order_mark)))
		start = sizeof(byte_order_mark);
	while (start < len && !error->text) {
		size_t end = start, next;

		while (end < len && text[end] != '\n' && text[end] != '\r')
			end++;
		next = end + 1 + (end + 1 < len && text[end] == '\r' && text[end + 1] == '\n');
		text[end] = '\0';
		error->line++;
		error->text = read_line(&parser, text + start, end - start);
		start = next;
	}
	if (!error->text && !profile->threshold)
		*error = (struct hp_profile_error){ .text = parser.has_header ?
								    "it has no 'threshold' line" :
								    "it is empty" };
	return !error->text;
}
