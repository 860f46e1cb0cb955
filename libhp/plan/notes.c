#include "libhp/plan/notes.h"

#include <string.h>

#include "libhp/base/span.h"

#define NOTE_BUILD_ID 3
#define NOTE_PROPERTIES 5
#define PROPERTY_ARM64_FEATURES 0xc0000000
#define FEATURE_BTI 1

static uint32_t word_at(const unsigned char *bytes)
{
	uint32_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

static bool has_bti(const unsigned char *properties, size_t len)
{
	for (size_t at = 0; at + 12 <= len; at += 8 + hp_round_up(word_at(properties + at + 4), 8))
		if (word_at(properties + at) == PROPERTY_ARM64_FEATURES)
			return word_at(properties + at + 8) & FEATURE_BTI;
	return false;
}

static void set_build_id(struct hp_build_id *id, const unsigned char *bytes, size_t len)
{
	id->len = len < sizeof(id->bytes) ? len : sizeof(id->bytes);
	memcpy(id->bytes, bytes, id->len);
}

void hp_notes_parse(struct hp_notes *notes, const unsigned char *bytes, size_t len, size_t align)
{
	align = align == 8 ? 8 : 4;
	for (size_t at = 0; at + 16 <= len;) {
		size_t name_len = word_at(bytes + at), body_len = word_at(bytes + at + 4);
		size_t body = hp_round_up(at + 12 + name_len, align);
		bool is_gnu = name_len == 4 && memcmp(bytes + at + 12, "GNU", 4) == 0;
		uint32_t type = word_at(bytes + at + 8);

		if (body + body_len > len)
			return;
		if (is_gnu && type == NOTE_BUILD_ID && body_len >= 8)
			set_build_id(&notes->build_id, bytes + body, body_len);
		if (is_gnu && type == NOTE_PROPERTIES)
			notes->wants_bti = has_bti(bytes + body, body_len);
		at = hp_round_up(body + body_len, align);
	}
}
