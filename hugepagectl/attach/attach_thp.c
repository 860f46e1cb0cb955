/* thp from outside. It stops nothing, and changes no mapping. */
#include <sys/uio.h>

#include "hugepagectl/attach/attach.h"
#include "libhp/memory/thp.h"

/*
 * process_madvise() needs CAP_SYS_NICE. But the page cache is shared, so collapsing our own
 * mapping of the file does the same. The process gets the huge page at its next fault there.
 */
static enum hp_reason collapse_own_mapping(const struct attachment *attachment, uintptr_t page)
{
	const struct hp_source *source = &attachment->move.source;
	const struct hp_part *part = source->segment->parts;
	enum hp_reason reason;

	while (!hp_span_has(part->span, page))
		part++;
	reason = hp_thp_collapse_file(source->file.fd,
				      hp_part_clip(*part, hp_span_page(page)).offset, HP_HUGE_SIZE,
				      part->prot);
	if (!reason)
		remote_read(attachment->remote, page, &(char){ 0 }, 1);
	return reason;
}

/* If something else is mapped there by now, it keeps its bytes all the same. */
static enum hp_reason collapse(const struct attachment *attachment, uintptr_t page)
{
	struct iovec range = { (void *)page, HP_HUGE_SIZE };

	if (hp_sys(process_madvise, attachment->remote->pidfd, &range, 1, MADV_COLLAPSE) >= 0)
		return HP_OK;
	return collapse_own_mapping(attachment, page);
}

/* An edge would have to become executable first, which cannot be done from outside. */
enum hp_reason attach_thp(struct attachment *attachment)
{
	struct hp_move *move = &attachment->move;
	struct hp_span whole = hp_span_interior(move->segment.bytes);
	struct hp_extents pages = attachment->wanted;
	enum hp_reason reason = HP_OK;
	int nr_failures = 0;

	hp_extents_foreach_page(page, &pages) {
		enum hp_reason failure;

		if (!hp_span_has(whole, page) || nr_failures == HP_MAX_FAILURES_IN_A_ROW)
			continue;
		failure = collapse(attachment, page);
		nr_failures = failure ? nr_failures + 1 : 0;
		reason = failure ? failure : reason;
		if (!failure)
			attach_note_done(attachment, hp_span_page(page));
	}
	return reason || !attachment->wanted.count ? reason : HP_NO_WHOLE_PAGE;
}
