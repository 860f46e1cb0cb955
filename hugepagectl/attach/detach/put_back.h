/* One read-only segment of another process goes back to its file. */
#ifndef HUGEPAGECTL_ATTACH_DETACH_PUT_BACK_H
#define HUGEPAGECTL_ATTACH_DETACH_PUT_BACK_H

#include "hugepagectl/attach/common/swap.h"

struct put_back {
	struct remote *remote;
	const struct loaded *loaded;
	size_t bytes;	    /* that have gone back */
	hp_reasons reasons; /* why others have not */
};

/* @segment is described with edges. */
bool put_back_is_needed(const struct remote *remote, const struct hp_segment *segment);
enum refusal put_back_segment(struct put_back *back, const struct hp_segment *segment);

#endif
