#include "libhp/predict/forecast.h"

static size_t pages_at(const struct hp_settings *settings, const struct hp_object *object,
		       size_t index, enum hp_reason *reason)
{
	struct hp_segment segment;

	hp_plan_segment(object, index, settings->edges, &segment);
	*reason = hp_plan_select(settings, object, &segment);
	if (*reason || !(segment.kind == HP_DATA ? settings->data_on_pool :
						   hp_settings_use(settings, HP_POOL)))
		return 0;
	*reason = hp_plan_check_movable(&segment);
	return *reason ? 0 : hp_span_nr_pages(segment.movable);
}

bool hp_forecast_segment(const struct hp_settings *settings, const struct hp_object *object,
			 size_t index, bool lands_aligned, struct hp_forecast *forecast)
{
	struct hp_object placed = *object;

	if (!hp_plan_segment(object, index, settings->edges, &forecast->segment))
		return false;
	forecast->nr_pages = pages_at(settings, object, index, &forecast->reason);
	forecast->is_exact = true;
	for (placed.bias = 0; !lands_aligned && placed.bias < HP_HUGE_SIZE;
	     placed.bias += object->page_size) {
		enum hp_reason reason;
		size_t nr_pages = pages_at(settings, &placed, index, &reason);

		forecast->is_exact &= nr_pages == forecast->nr_pages;
		if (nr_pages > forecast->nr_pages)
			forecast->nr_pages = nr_pages;
	}
	if (forecast->nr_pages)
		forecast->reason = lands_aligned || forecast->segment.kind == HP_DATA ?
					   HP_OK :
					   HP_RANDOM_PHASE;
	forecast->is_shared =
		forecast->nr_pages && lands_aligned && forecast->segment.kind != HP_DATA;
	return true;
}
