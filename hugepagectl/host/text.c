#include "hugepagectl/host/text.h"

#include <string.h>

#include "hugepagectl/cli/cli.h"
#include "libhp/base/span.h"
#include "libhp/format/format.h"

struct hp_pages_text hp_format_pages(long nr_pages)
{
	struct hp_pages_text pages;

	snprintf(pages.text, sizeof(pages.text), "%ld page%s (%s)", nr_pages,
		 nr_pages == 1 ? "" : "s", hp_format_size(nr_pages * HP_HUGE_SIZE).text);
	return pages;
}

/* jansson checks the encoding of each new string, and does not export the check by itself. */
static bool is_utf8(const char *name)
{
	json_t *string = json_string(name);
	bool is_valid = string != NULL;

	json_decref(string);
	return is_valid;
}

char *hp_utf8_name(const char *name)
{
	return is_utf8(name) ? strdup(name) : hp_format_name(name);
}

void hp_print_utf8_name(const char *name)
{
	char *valid = cli_must(hp_utf8_name(name));

	cli_print_name(stdout, valid);
	free(valid);
}
