#include "hugepagectl/profile/sampling/rings.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "hugepagectl/util/cli.h"

/* Half of what a user may lock for each CPU, so that a second profiler still gets some. */
#define RING_SIZE ((size_t)256 << 10)

struct ring {
	int cpu, fd;
	struct perf_event_mmap_page *control; /* the data follows in the next page */
	size_t size;			      /* of the data; a power of 2 */
};

struct record {
	uint64_t time, number;
	struct perf_event_header *header;
};

int rings_attach(struct rings *rings, int cpu, int fd)
{
	size_t page_size = getpagesize();

	for (size_t i = 0; i < rings->count; i++)
		if (rings->items[i].cpu == cpu)
			return ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, rings->items[i].fd) ? -errno :
											  0;
	for (size_t size = RING_SIZE; size >= page_size; size /= 2) {
		void *control =
			mmap(NULL, page_size + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

		if (control != MAP_FAILED) {
			*cli_append(rings->items, rings->count) =
				(struct ring){ cpu, fd, control, size };
			return 0;
		}
	}
	return -errno;
}

/* A record can go round the end of the buffer. */
static void copy_out(const struct ring *ring, uint64_t position, void *to, size_t len)
{
	const char *data = (const char *)ring->control + getpagesize();
	size_t start = position % ring->size;
	size_t first = len < ring->size - start ? len : ring->size - start;

	memcpy(to, data + start, first);
	memcpy((char *)to + first, data, len - first);
}

static void read_ring(struct rings *rings, const struct ring *ring)
{
	uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
	struct perf_event_header header;

	for (uint64_t tail = ring->control->data_tail; tail < head; tail += header.size) {
		struct record record = { .number = rings->nr_read++ };

		copy_out(ring, tail, &header, sizeof(header));
		if (header.size < sizeof(header) + sizeof(record.time) || header.size > head - tail)
			break;
		record.header = cli_must(malloc(header.size));
		copy_out(ring, tail, record.header, header.size);
		copy_out(ring, tail + header.size - sizeof(record.time), &record.time,
			 sizeof(record.time));
		*cli_append(rings->waiting, rings->nr_waiting) = record;
		if (record.time > rings->latest_time)
			rings->latest_time = record.time;
	}
	__atomic_store_n(&ring->control->data_tail, head, __ATOMIC_RELEASE);
}

static int by_time(const void *a, const void *b)
{
	const struct record *left = a, *right = b;

	if (left->time != right->time)
		return left->time < right->time ? -1 : 1;
	return left->number < right->number ? -1 : 1;
}

void rings_drain(struct rings *rings, bool takes_all,
		 void (*visit)(const struct perf_event_header *record, void *context),
		 void *context)
{
	uint64_t safe_time = takes_all ? UINT64_MAX : rings->latest_time;
	size_t nr_done = 0;

	for (size_t i = 0; i < rings->count; i++)
		read_ring(rings, &rings->items[i]);
	if (!rings->nr_waiting)
		return;
	qsort(rings->waiting, rings->nr_waiting, sizeof(*rings->waiting), by_time);
	for (; nr_done < rings->nr_waiting && rings->waiting[nr_done].time <= safe_time;
	     nr_done++) {
		visit(rings->waiting[nr_done].header, context);
		free(rings->waiting[nr_done].header);
	}
	rings->nr_waiting -= nr_done;
	memmove(rings->waiting, rings->waiting + nr_done,
		rings->nr_waiting * sizeof(*rings->waiting));
}

void rings_free(struct rings *rings)
{
	for (size_t i = 0; i < rings->count; i++)
		munmap(rings->items[i].control, getpagesize() + rings->items[i].size);
	for (size_t i = 0; i < rings->nr_waiting; i++)
		free(rings->waiting[i].header);
	free(rings->waiting);
	free(rings->items);
	*rings = (struct rings){ 0 };
}
