#include "hugepageedit/output.h"

#include <string.h>
#include <unistd.h>

#include "hugepagectl/util/clock.h"

#define REDRAW_SECONDS 0.1
#define ERASE_LINE "\r\033[K"
/* A line that wrapped could not be erased. */
#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"

static bool is_progress_shown;

bool has_progress(void)
{
	const char *term = getenv("TERM");

	return isatty(STDERR_FILENO) && !(term && !strcmp(term, "dumb"));
}

void progress(const char *format, ...)
{
	static double next;
	va_list args;

	if (hp_now_seconds() < next)
		return;
	next = hp_now_seconds() + REDRAW_SECONDS;
	if (!has_progress())
		return;
	va_start(args, format);
	fprintf(stderr, ERASE_LINE WRAP_OFF "%s" WRAP_ON,
		cli_name(cli_keep(cli_vtext(format, args))));
	va_end(args);
	is_progress_shown = true;
}

void progress_clear(void)
{
	if (is_progress_shown)
		fputs(ERASE_LINE, stderr);
	is_progress_shown = false;
}
