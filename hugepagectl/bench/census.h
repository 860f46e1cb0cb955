/*
 * How much of a command's code is on huge pages, however briefly it runs: each of its processes is
 * stopped as it exits, and its smaps are read. That is slow, so such a run cannot be a timed one.
 */
#ifndef HUGEPAGECTL_BENCH_CENSUS_H
#define HUGEPAGECTL_BENCH_CENSUS_H

#include "hugepagectl/bench/sample.h"

struct hp_census_file {
	char *path;
	size_t code_bytes, huge_bytes;
	double seconds, huge_byte_seconds; /* summed over the processes that had it */
};

/* A file counts once. Its huge bytes are the mean over its processes, by their CPU time. */
struct hp_census {
	bool is_known; /* else the rest is zeros */
	size_t code_bytes, huge_bytes;
	struct hp_census_file *files; /* all that had code mapped */
	size_t nr_files;
};

/*
 * Runs @command under ptrace. A process that outlives the command is let go, and not counted.
 *
 * The census is unknown when ptrace is denied, when /proc shows none of the processes, and when the
 * command fails, which a debugger or LeakSanitizer does just because it is traced.
 */
struct hp_census hp_census_take(struct child command);
void hp_census_free(struct hp_census *census);

#endif
