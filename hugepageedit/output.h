/* Results, diagnostics and the progress line. All of them escape file names. */
#ifndef HUGEPAGEEDIT_OUTPUT_H
#define HUGEPAGEEDIT_OUTPUT_H

#include "hugepagectl/util/cli.h"

/* A line on stdout, and "hugepageedit: ..." on stderr. Both remove the progress line first. */
#define say(...) (progress_clear(), puts(cli_name(cli_format(__VA_ARGS__))))
#define complain(...) (progress_clear(), cli_warn(__VA_ARGS__))

/* Whether stderr is a terminal that can redraw a line. */
bool has_progress(void);
/* Redraws the progress line, at most ten times a second. Only if has_progress(). */
void progress(const char *format, ...) __attribute__((format(printf, 1, 2)));
void progress_clear(void);

#endif
