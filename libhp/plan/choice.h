/*
 * The choice of backend. Pure: the caller says which backends fail. A run finds that out by trying
 * them, and the tools by looking at the host, so both come to the same choice.
 */
#ifndef HP_PLAN_CHOICE_H
#define HP_PLAN_CHOICE_H

#include "libhp/plan/segment.h"

typedef unsigned int hp_backends; /* a set of them */
#define HP_BACKEND_BIT(backend) (1U << (backend))

/* The first backend for segments of @kind that is not in @failing, or HP_SMALL. */
enum hp_backend hp_backend_next(const struct hp_settings *settings, enum hp_kind kind,
				hp_backends failing);

/* Whether @segment lies where the page cache could hold it on huge pages. */
bool hp_segment_suits_thp(const struct hp_segment *segment);

/* Like hp_backend_next(), but it also skips those that cannot take @segment, and says why. */
enum hp_backend hp_backend_choose(const struct hp_settings *settings,
				  const struct hp_segment *segment, hp_backends failing,
				  hp_reasons *reasons);

#endif
