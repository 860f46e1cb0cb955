/* Putting the code of a running process on huge pages, with the runtime's own plan and checks. */
#ifndef HUGEPAGECTL_ATTACH_ATTACH_H
#define HUGEPAGECTL_ATTACH_ATTACH_H

#include "hugepagectl/attach/common/changes.h"
#include "hugepagectl/attach/common/swap.h"
#include "libhp/remap/move.h"

enum refusal attach_process(struct remote *remote, const struct hp_settings *settings,
			    struct changes *changes);

/* HP_OK unless the host or the process has switched off what @backend needs. */
enum hp_reason attach_check_switches(const struct remote *remote, enum hp_backend backend);

/* The rest is for the backends, which have one file each. */
struct attachment {
	struct hp_move move; /* first, so that move.hand_over finds the rest */
	struct remote *remote;
	const struct loaded *loaded;
	struct hp_extents wanted; /* the pages that no backend has taken yet */
	enum refusal refusal;
};

/* Each calls attach_note_done() for what it has made huge, and returns why that is not all. */
enum hp_reason attach_thp(struct attachment *attachment);
/* The pool or shm, as move.backend says. */
enum hp_reason attach_image(struct attachment *attachment, const struct hp_extents *pages);
void attach_note_done(struct attachment *attachment, struct hp_span span);

/* HP_OK when @span is still the file's own, unchanged. That lasts only during a pause. */
enum hp_reason attach_check(struct attachment *attachment, struct hp_span span);

#endif
