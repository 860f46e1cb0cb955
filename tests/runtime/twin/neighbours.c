/* Threads that take no steps, but that the steps must not disturb. */
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "tests/runtime/twin/twin.h"

#define NR_STEPS_WITH_MUTEX 12

static pthread_t counter_thread;
static atomic_bool must_stop;
static sem_t is_ready;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static pthread_t start_and_wait(void *(*run)(void *), void *argument)
{
	pthread_t thread;

	sem_init(&is_ready, 0, 0);
	if (pthread_create(&thread, NULL, run, argument))
		die("cannot start a thread");
	sem_wait(&is_ready);
	return thread;
}

/* Calls, reads, or counts up. The result is the same in each pass unless something was lost. */
static uint64_t visit(struct span page, uint64_t pass)
{
	volatile uint64_t *word = (uint64_t *)page.addr;

	if (page.area >= DATA)
		return (*word)++ - pass;
	if (page.area == CODE && is_function(page.addr))
		return ((big_slot_fn *)page.addr)();
	return *word;
}

static bool visit_all(uint64_t pass)
{
	static uint64_t expected[NR_AREAS][MAX_PAGES];

	for (unsigned area = 0; area < NR_AREAS; area++) {
		for (unsigned page = 0; page < nr_pages; page++) {
			struct span span = owned_span(&common, area, page, 1);
			uint64_t value = span.count ? visit(span, pass) : 0;

			if (pass && value != expected[area][page]) {
				begin(&span, "count");
				end("a write was lost, or bytes changed");
				return false;
			}
			expected[area][page] = value;
		}
	}
	return true;
}

/* The last pass starts after the last step has ended. */
static void *count(void *actor)
{
	uint64_t pass = 0;
	bool is_last = false;

	self = actor;
	visit_all(pass++);
	sem_post(&is_ready);
	while (!is_last) {
		is_last = must_stop;
		if (!visit_all(pass++))
			return NULL;
	}
	begin(NULL, "count");
	end("ok");
	return NULL;
}

void start_counter(struct actor *counter)
{
	must_stop = false;
	counter_thread = start_and_wait(count, counter);
}

void stop_counter(void)
{
	must_stop = true;
	pthread_join(counter_thread, NULL);
}

static int wait_for_mutex(struct dl_phdr_info *info, size_t size, void *data)
{
	(void)info, (void)size, (void)data;
	sem_post(&is_ready);
	pthread_mutex_lock(&mutex);
	pthread_mutex_unlock(&mutex);
	return 1;
}

static void *list_libraries(void *unused)
{
	dl_iterate_phdr(wait_for_mutex, NULL);
	return unused;
}

/*
 * Another thread holds the lock of the loader's list and waits for our mutex, as an unwinder may
 * wait for an interpreter's lock. That is safe while no thread adds to the list, removes from it or
 * walks it, so no other actor may run.
 */
void take_steps_against_callback(void)
{
	struct span span = span_at(one_in(2) ? &common : self->own, CODE, 0, 1);
	pthread_t thread;

	if (is_skipped("callback"))
		return;
	pthread_mutex_lock(&mutex);
	thread = start_and_wait(list_libraries, NULL);
	begin(NULL, "hold a mutex that a dl_iterate_phdr callback waits for");
	end_call(true);
	self->rights = MAY_FORK | MAY_REOPEN;
	step_fork(span);
	step_dlsym(span);
	step_reopen(span);
	take_steps(NR_STEPS_WITH_MUTEX);
	self->rights = ALL_RIGHTS;
	pthread_mutex_unlock(&mutex);
	pthread_join(thread, NULL);
}
