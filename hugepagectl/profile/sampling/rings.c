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
	uint64_t time, position;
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

/* The time of the newest record. What led to it, such as an mmap, is in a buffer by now. */
static uint64_t newest_time(const struct rings *rings)
{
	uint64_t newest = 0, time;

	for (const struct ring *ring = rings->items; ring < rings->items + rings->count; ring++) {
		copy_out(ring,
			 __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE) -
				 sizeof(time),
			 &time, sizeof(time));
		newest = time > newest ? time : newest;
	}
	return newest;
}

static void read_ring(const struct ring *ring, uint64_t end_time, struct record **records,
		      size_t *count)
{
	uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
	struct record record = { .position = ring->control->data_tail };
	struct perf_event_header header;

	for (; record.position < head; record.position += header.size) {
		copy_out(ring, record.position, &header, sizeof(header));
		copy_out(ring, record.position + header.size - sizeof(record.time), &record.time,
			 sizeof(record.time));
		if (header.size < sizeof(header) || record.time > end_time)
			break;
		record.header = cli_must(malloc(header.size));
		copy_out(ring, record.position, record.header, header.size);
		*cli_append(*records, *count) = record;
	}
	__atomic_store_n(&ring->control->data_tail, record.position, __ATOMIC_RELEASE);
}

static int by_time(const void *a, const void *b)
{
	const struct record *left = a, *right = b;

	if (left->time != right->time)
		return left->time < right->time ? -1 : 1;
	return left->position < right->position ? -1 : 1;
}

void rings_drain(struct rings *rings, void (*visit)(const struct perf_event_header *record))
{
	uint64_t end_time = newest_time(rings);
	struct record *records = NULL;
	size_t count = 0;

	for (size_t i = 0; i < rings->count; i++)
		read_ring(&rings->items[i], end_time, &records, &count);
	if (count)
		qsort(records, count, sizeof(*records), by_time);
	for (size_t i = 0; i < count; i++) {
		visit(records[i].header);
		free(records[i].header);
	}
	free(records);
}

void rings_free(struct rings *rings)
{
	for (size_t i = 0; i < rings->count; i++)
		munmap(rings->items[i].control, getpagesize() + rings->items[i].size);
	free(rings->items);
	*rings = (struct rings){ 0 };
}
