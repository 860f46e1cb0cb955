#include "libhp/base/listing.h"

#include "libhp/base/sys.h"

/* As getdents64() writes it. */
struct record {
	uint64_t inode;
	int64_t next;
	uint16_t len;
	uint8_t type;
	char name[];
};

void hp_listing_open(struct hp_listing *listing, int dir, const char *path)
{
	*listing = (struct hp_listing){ .fd = hp_sys_open(dir, path, O_RDONLY | O_DIRECTORY) };
}

const char *hp_listing_next(struct hp_listing *listing)
{
	const struct record *record;

	if (listing->at >= listing->len) {
		listing->at = 0;
		listing->len =
			hp_sys(getdents64, listing->fd, listing->records, sizeof(listing->records));
		if (listing->len <= 0)
			return NULL;
	}
	record = (const struct record *)(listing->records + listing->at);
	listing->at += record->len;
	return record->name;
}
