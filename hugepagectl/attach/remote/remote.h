/* The running process that we change, and the descriptors to read it. Nothing here stops it. */
#ifndef HUGEPAGECTL_ATTACH_REMOTE_REMOTE_H
#define HUGEPAGECTL_ATTACH_REMOTE_REMOTE_H

#include "hugepagectl/attach/remote/refusal.h"
#include "hugepagectl/attach/trace/cpu.h"
#include "hugepagectl/proc/mappings.h"
#include "hugepagectl/proc/waits.h"

struct remote {
	pid_t pid;
	pid_t thread;	       /* one that was alive at the last remote_find_thread() */
	struct proc_path maps; /* of that thread */
	int pidfd;	       /* negative where the kernel or a filter denies it */
	/* These do not follow an exec. They are negative when denied. */
	int memory, pagemap;
	int writable_memory;	  /* negative until remote_allow_writes() */
	struct mappings mappings; /* as of the last remote_read_mappings() */
	/* The program's AT_RANDOM bytes, and their address. An exec changes them. */
	uint64_t random;
	uintptr_t random_at;
	struct cpu_gadgets gadgets;
	struct waits waits;
	pid_t parent;			 /* our own, if it waits for the result; else 0 */
	double max_pause, longest_pause; /* in seconds */
	double first_look;		 /* when we began to watch its threads; 0 before */
	size_t nr_pauses;
	int max_tries;		 /* of one pause */
	char forbidden_call[24]; /* after REFUSAL_FILTER_FORBIDS */
};

/* Call remote_close() in any case. */
enum refusal remote_open(struct remote *remote, pid_t pid);
void remote_close(struct remote *remote);
void remote_find_thread(struct remote *remote);
enum refusal remote_read_mappings(struct remote *remote);

bool remote_read(const struct remote *remote, uintptr_t addr, void *buffer, size_t len);
/* Only a pause writes to the process. False if the kernel denies it. */
bool remote_allow_writes(struct remote *remote);
bool remote_write(const struct remote *remote, uintptr_t addr, const void *buffer, size_t len);

#endif
