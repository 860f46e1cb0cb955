/* Values as people type them: with blanks, quotes or a carriage return around them. Pure. */
#ifndef HP_SETTINGS_WORDS_H
#define HP_SETTINGS_WORDS_H

#include <stdbool.h>

/* A part of a string. */
struct hp_text {
	const char *start, *end;
};

struct hp_text hp_text_of(const char *string);

/* Takes what comes before any of @separators off *@rest, without blanks and quotes at its ends. */
struct hp_text hp_text_take(struct hp_text *rest, const char *separators);

/* Whether @text is @word, which is in lower case, in any letter case. */
bool hp_text_is(struct hp_text text, const char *word);

#endif
