/* Another process that runs, and the handles by which we look into it. Nothing here stops it. */
#ifndef HUGEPAGECTL_ATTACH_REMOTE_PEER_H
#define HUGEPAGECTL_ATTACH_REMOTE_PEER_H

#include "hugepagectl/attach/remote/cpu.h"
#include "hugepagectl/attach/remote/refusal.h"
#include "hugepagectl/proc/mappings.h"
#include "hugepagectl/proc/waits.h"
#include "libhp/remap/source.h"

struct peer {
	pid_t pid, thread; /* one that was alive at the last peer_find_thread() */
	int pidfd;	   /* negative where the kernel or a filter denies it */
	int root;
	/* These stay with the program that it ran at first. They are negative when denied. */
	struct hp_other other;
	int pagemap;
	struct mappings mappings; /* as they were a while ago */
	/* The kernel's random bytes for that program, and their address. An exec changes them. */
	uint64_t random;
	uintptr_t random_at;
	struct cpu_gadgets gadgets;
	struct waits waits;
	pid_t parent;			 /* ours, who waits for the result */
	double max_pause, longest_pause; /* in seconds */
	size_t nr_pauses;
	char forbidden_call[24]; /* after REFUSAL_FILTER_FORBIDS */
};

/* Call peer_close() in any case. */
enum refusal peer_open(struct peer *peer, pid_t pid);
void peer_close(struct peer *peer);
void peer_find_thread(struct peer *peer);
enum refusal peer_read_mappings(struct peer *peer);
/* In those mappings; NULL when there is none. */
const struct hp_mapping *peer_mapping_at(const struct peer *peer, uintptr_t addr);

bool peer_read(const struct peer *peer, uintptr_t addr, void *buffer, size_t len);
bool peer_write(const struct peer *peer, uintptr_t addr, const void *buffer, size_t len);

/* An O_PATH descriptor for @path as the process would resolve it, or a negative number. */
int peer_find_path(const struct peer *peer, const char *path);

#endif
