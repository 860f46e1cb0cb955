/* The whole host, for `status --all`: its processes with large code, the pool, and the images. */
#ifndef HUGEPAGECTL_STATUS_SURVEY_H
#define HUGEPAGECTL_STATUS_SURVEY_H

#include "hugepagectl/status/status.h"
#include "libhp/memory/pool.h"

/* The kind of memory behind code that is on huge pages. */
enum backing {
	BACKING_SHARED_POOL,
	BACKING_PRIVATE_POOL,
	BACKING_THP,
	BACKING_SHARED_SHM,
	BACKING_PRIVATE_SHM,
	BACKING_COPY,
	BACKING_KERNEL, /* the page cache, without advice in the process */
	NR_BACKINGS
};

struct backing_names {
	const char *key, *backend;
	bool is_shared;
};

struct backing_names backing_names(enum backing backing);

struct surveyed_process {
	struct process_status status;
	uid_t uid;
	size_t bytes_in[NR_BACKINGS];
};

struct amount {
	size_t count, bytes;
};

struct survey {
	struct surveyed_process *processes; /* that with the most code comes first */
	size_t nr_processes;
	size_t nr_unreadable;
	struct hp_pool pool;
	struct amount used_images, unused_images;
	struct amount private_copies; /* on the pool; one that forked processes share counts once */
};

/* It is never freed. */
void survey_take(struct survey *survey);

void survey_print_text(const struct survey *survey);
void survey_print_json(const struct survey *survey);
/* In the text format of node_exporter's textfile collector. */
void survey_print_prometheus(const struct survey *survey);

#endif
