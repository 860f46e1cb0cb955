/* Results, diagnostics and the progress line. All of them escape file names. */
#ifndef HUGEPAGEEDIT_OUTPUT_H
#define HUGEPAGEEDIT_OUTPUT_H

#include <stdbool.h>

#define EXIT_ERROR 255
#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))

/* A line on stdout. */
void say(const char *format, ...) PRINTF_LIKE;
/* "hugepageedit: ..." on stderr. */
void complain(const char *format, ...) PRINTF_LIKE;

/* Whether stderr is a terminal that can redraw a line. */
bool has_progress(void);
/* Redraws the progress line, at most ten times a second. Only if has_progress(). */
void progress(const char *format, ...) PRINTF_LIKE;
/* Removes it. say() and complain() do so themselves. */
void progress_clear(void);

/* Returns @pointer; exits with EXIT_ERROR when an allocation gave NULL. */
void *must(void *pointer) __attribute__((returns_nonnull));
/* A new string, which the caller frees. */
char *text_of(const char *format, ...) PRINTF_LIKE;

#endif
