#include "hugepagectl/bench/sample.h"

#include "hugepagectl/util/clock.h"

int hp_sample_take(struct child command, const struct hp_event *event, struct hp_sample *sample)
{
	int counter = event ? hp_counter_open(event, 0, true) : -1, err = child_fork(&command);
	double start = hp_now_seconds();

	if (!err && !(err = child_start(&command)))
		child_wait(&command);
	sample->seconds = hp_now_seconds() - start;
	sample->events = hp_counter_close(counter);
	sample->status = command.status;
	return err;
}
