/*
 * A program that makes random calls on the pages of the fixture libraries and writes down every
 * result. tests/runtime/test_twin.py runs it with and without the runtime, and compares.
 *
 * An actor is a sequence of steps with its own random numbers and its own trace. A run is a number
 * of rounds, and each round loads the libraries again. An actor owns one library, which it may
 * close, and stripes of a common library, in whose huge pages the threads meet:
 *
 *	| actor 0 | actor 1 | actor 2 | counter | actor 0 | actor 1 | ...
 *
 * A trace must depend on the seed alone. So an actor touches only what it owns, and no address and
 * no timing may reach a trace or decide a step.
 */
#ifndef TWIN_H
#define TWIN_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>

#include "tests/support/fixtures/big.h"

/* Old headers lack these. An old kernel refuses them to both twins. */
#ifndef MAP_FIXED_NOREPLACE
#define MAP_FIXED_NOREPLACE 0x100000
#endif
#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif

#define NR_ACTORS 3
#define COUNTER NR_ACTORS /* the owner of the last stripe */
#define NR_RECENT 8
#define MAX_PAGES (BIG_SIZE / 4096)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define READ_WRITE (PROT_READ | PROT_WRITE)

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define ONE_OF(array) ((array)[below(LENGTH(array))])

enum area {
	CODE,
	RODATA,
	DATA,
	BSS,
	NR_AREAS
};

/* What has happened to a page since its library was loaded. */
enum mark {
	WAS_LOCKED = 1,
	WAS_DONTFORK = 2,
	ABSENT = 4, /* not inherited by this child */
};

/* What an actor may do where it is now, without a hang or a crash in a plain process. */
enum right {
	MAY_FORK = 1,
	MAY_REOPEN = 2, /* open and close a library that stays loaded */
	MAY_LIST = 4,	/* take the lock of the loader's list */
	MAY_UNLOAD = 8,
	ALL_RIGHTS = 15,
};

struct library {
	const char *name;
	char path[PATH_MAX];
	void *handle;
	char *areas[NR_AREAS];
	uint8_t marks[NR_AREAS][MAX_PAGES];
};

/* Base pages. While they are moved, @addr is where they are, and the rest is where they were. */
struct span {
	struct library *library;
	unsigned area, first, count;
	char *addr;
};

struct actor {
	unsigned id, rights;
	int trace;
	bool is_child;
	uint64_t random;
	struct library *own;
	struct span recent[NR_RECENT];
	size_t nr_lockable; /* pages, for the rest of the round */
};

struct round {
	unsigned number, nr_steps, stripe_pages;
	bool has_threads;
	uint64_t left_out; /* a bit for each kind of step */
};

extern const char *const area_names[NR_AREAS];
extern struct library common;
extern struct round this_round;
extern size_t page_size;
extern unsigned nr_pages; /* of an area */
extern int mappable_file;
extern _Thread_local struct actor *self;

/* trace.c */
_Noreturn void die(const char *what);
int create_file(const char *name, unsigned number);
/* Starts a line before the action, so that a hang or a crash shows. @span may be NULL. */
__attribute__((format(printf, 2, 3))) void begin(const struct span *span, const char *format, ...);
__attribute__((format(printf, 1, 2))) void end(const char *format, ...);
/* Ends the line with errno, which a call that works must leave alone too. Returns @ok. */
bool end_call(bool ok);

/* pick.c */
uint64_t random_bits(void);
unsigned below(unsigned limit);
bool one_in(unsigned n);
/* Whether TWIN_SKIP has this word. */
bool is_skipped(const char *name);
bool owns(const struct library *library, unsigned area, unsigned page);
struct span span_at(struct library *library, unsigned area, unsigned first, unsigned count);
/* As many as the actor owns in a row, up to @limit. */
struct span owned_span(struct library *library, unsigned area, unsigned first, unsigned limit);
struct span pick_span(struct library *library);
struct span first_pages(struct span span, unsigned limit);
uint8_t *marks_of(struct span span);
void mark(struct span span, enum mark mark);

/* calls.c: each makes one traced call, by libc's function, by its syscall(), or with TWIN_RAW past
 * libc. */
bool call_mmap(struct span span, long prot, long flags, long fd, long offset);
bool call_munmap(struct span span);
bool call_mprotect(struct span span, long prot);
bool call_madvise(struct span span, long advice, const char *name);
bool call_mremap(struct span span, unsigned new_count, long flags, char *target);
bool call_mlock(struct span span);
bool call_munlock(struct span span);

/* access.c */
void catch_faults(void);
bool is_function(const char *code);
void read_all(struct library *library);

/* The kinds of step. */
typedef void step_fn(struct span span);
step_fn step_read, step_write, step_call, step_patch;				  /* access.c */
step_fn step_protect, step_map, step_unmap, step_lock, step_unlock, step_refused; /* mapping.c */
step_fn step_advise, step_discard, step_posix_advise;				  /* advice.c */
step_fn step_move, step_move_onto, step_shrink;					  /* move.c */
step_fn step_dlsym, step_reopen, step_bad_open, step_list, step_reload;		  /* loader.c */
step_fn step_fork;								  /* child.c */

/* mapping.c */
char *map_fresh(void *hint, size_t len);
void fill_hole(struct span span);

/* loader.c */
void load(struct library *library);
void unload(struct library *library);

/* steps.c */
void take_steps(unsigned count);
/* Within a step: only steps on memory, and only in @library. */
void take_memory_steps(struct library *library, unsigned count);
void split_everywhere(void);
void check_pages(void);

/* neighbours.c */
void start_counter(struct actor *counter);
void stop_counter(void);
void take_steps_against_callback(void);

/* proof.c */
void note_library(const struct library *library, bool had_one_thread);
void save_proc_file(const char *name);
void wait_for_one_thread(void);

#endif
