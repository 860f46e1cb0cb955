/* The rounds. The traces and the proofs go into the current directory. */
#include <fcntl.h>
#include <libgen.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/runtime/twin/twin.h"

/* In each cycle of rounds, one splits everywhere and one has a single thread. */
#define CYCLE 4
#define SPLIT_ROUND 1
#define ONE_THREAD_ROUND 2

const char *const area_names[NR_AREAS] = { "code", "rodata", "data", "bss" };
struct library common;
struct round this_round;
size_t page_size;
unsigned nr_pages;
int mappable_file;
_Thread_local struct actor *self;

static struct library libraries[NR_ACTORS];
static struct actor actors[COUNTER + 1];
static pthread_barrier_t all_there;

static void act(void)
{
	if (this_round.number % CYCLE == SPLIT_ROUND)
		split_everywhere();
	take_steps(this_round.nr_steps);
}

/* Starting and ending a thread may map memory, so neither happens while a hole may be open. */
static void *run_actor(void *actor)
{
	self = actor;
	pthread_barrier_wait(&all_there);
	act();
	pthread_barrier_wait(&all_there);
	check_pages();
	return NULL;
}

static void run_actors(void)
{
	pthread_t threads[NR_ACTORS];

	for (unsigned id = 0; id < NR_ACTORS; id++)
		if (pthread_create(&threads[id], NULL, run_actor, &actors[id]))
			die("cannot start a thread");
	for (unsigned id = 0; id < NR_ACTORS; id++)
		pthread_join(threads[id], NULL);
}

static void load_for(unsigned id, struct library *library, bool has_one_thread)
{
	self = &actors[id];
	load(library);
	note_library(library, has_one_thread);
}

static void play_with_threads(void)
{
	unsigned late = below(NR_ACTORS);

	load_for(0, &common, true);
	for (unsigned id = 0; id < NR_ACTORS; id++)
		if (id != late)
			load_for(id, &libraries[id], true);
	start_counter(&actors[COUNTER]);
	load_for(late, &libraries[late], false);
	save_proc_file("smaps");
	/* Before the actors it meets untouched huge pages; after them, split ones. */
	if (this_round.number % 2)
		take_steps_against_callback();
	run_actors();
	if (this_round.number % 2 == 0)
		take_steps_against_callback();
	stop_counter();
	for (unsigned id = 0; id < NR_ACTORS; id++)
		unload(&libraries[id]);
}

static void play_alone(void)
{
	unsigned id = below(NR_ACTORS);

	load_for(id, &common, true);
	load_for(id, &libraries[id], true);
	save_proc_file("smaps");
	act();
	check_pages();
	unload(&libraries[id]);
}

/* The limit is for the whole process. With a share each, no thread can make another's call fail. */
static size_t lockable_pages(void)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

	if (setrlimit(RLIMIT_MEMLOCK, &limit))
		getrlimit(RLIMIT_MEMLOCK, &limit);
	return limit.rlim_cur / page_size / (NR_ACTORS + 1);
}

/* A round leaves out a quarter of the kinds of step, so that no kind always undoes another. */
static void play_round(bool may_have_threads)
{
	unsigned stripes[] = { 1, 3, nr_pages / 80, nr_pages / 20, nr_pages / 4 };

	self = &actors[0];
	this_round.has_threads = may_have_threads && this_round.number % CYCLE != ONE_THREAD_ROUND;
	this_round.stripe_pages = ONE_OF(stripes);
	this_round.left_out = random_bits();
	this_round.left_out &= random_bits();
	for (unsigned id = 0; id < NR_ACTORS; id++) {
		actors[id].nr_lockable = lockable_pages();
		memset(actors[id].recent, 0, sizeof(actors[id].recent));
	}
	wait_for_one_thread();
	if (this_round.has_threads)
		play_with_threads();
	else
		play_alone();
	save_proc_file("maps");
	unload(&common);
}

static void find_libraries(void)
{
	static const char *const names[] = { "libother.so", "libbare.so", "libtwin.so",
					     "libbig.so" };
	char program[PATH_MAX];
	const char *directory;

	if (!realpath("/proc/self/exe", program))
		die("/proc/self/exe");
	directory = dirname(program);
	for (unsigned i = 0; i < LENGTH(names); i++) {
		struct library *library = i < NR_ACTORS ? &libraries[i] : &common;

		library->name = names[i];
		snprintf(library->path, sizeof(library->path), "%s/%s", directory, names[i]);
	}
	mappable_file = open(common.path, O_RDONLY);
	if (mappable_file < 0)
		die(common.path);
}

static void make_actors(uint64_t seed)
{
	for (unsigned id = 0; id <= COUNTER; id++) {
		self = &actors[id];
		*self = (struct actor){ .id = id, .rights = ALL_RIGHTS, .random = seed };
		self->own = id < NR_ACTORS ? &libraries[id] : NULL;
		self->trace = create_file("trace", id);
		self->random = random_bits();
		seed = random_bits();
	}
	pthread_barrier_init(&all_there, NULL, NR_ACTORS);
}

int main(int argc, char **argv)
{
	if (argc != 5) {
		fputs("usage: twin SEED ROUNDS STEPS threads|alone\n", stderr);
		return 2;
	}
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	page_size = sysconf(_SC_PAGESIZE);
	nr_pages = BIG_SIZE / page_size;
	catch_faults();
	find_libraries();
	make_actors(strtoull(argv[1], NULL, 0));
	this_round.nr_steps = strtoul(argv[3], NULL, 0);
	for (; this_round.number < strtoul(argv[2], NULL, 0); this_round.number++)
		play_round(strcmp(argv[4], "threads") == 0);
	return 0;
}
