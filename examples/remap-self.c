/*
 * A program that puts its own code, and that of its libraries, on huge pages without LD_PRELOAD.
 *
 *	cc remap-self.c $(pkg-config --cflags --libs libhp) -o remap-self
 */
#include <hp.h>
#include <stdio.h>
#include <string.h>

int main(void)
{
	struct hp_options options;
	const struct hp_outcome *outcome;
	struct hp_report *report;
	int err;

	memset(&options, 0, sizeof(options));
	options.size = sizeof(options);
	options.backends = "pool,thp,copy";

	err = hp_remap_process(&options, &report);
	if (err) {
		fprintf(stderr, "remap-self: %s\n", strerror(-err));
		return 1;
	}
	for (size_t i = 0; (outcome = hp_report_get(report, i)); i++)
		if (strcmp(outcome->kind, "code") == 0)
			printf("%s: %zu of %zu bytes of code on %s: %s\n", outcome->path,
			       outcome->huge_bytes, outcome->size, outcome->backend,
			       outcome->explanation);
	hp_report_free(report);
	return 0;
}
