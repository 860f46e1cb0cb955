#include "hugepagectl/attach/remote/peer.h"

#include <elf.h>
#include <stdio.h>

#include "libhp/base/sys.h"

#define IN_ROOT 0x10 /* RESOLVE_IN_ROOT */

static int open_own(const struct peer *peer, const char *name, int flags)
{
	return hp_sys_open(AT_FDCWD, process_path(peer->pid, name).text, flags);
}

void peer_find_thread(struct peer *peer)
{
	peer->thread = process_live_thread(peer->pid);
	snprintf(peer->other.maps, sizeof(peer->other.maps), "/proc/%d/maps", peer->thread);
}

static void read_random(struct peer *peer)
{
	int fd = open_own(peer, "auxv", O_RDONLY);
	Elf64_auxv_t entries[64];
	long len = fd < 0 ? 0 : read(fd, entries, sizeof(entries));

	for (long i = 0; i < len / (long)sizeof(entries[0]); i++)
		if (entries[i].a_type == AT_RANDOM)
			peer->random_at = entries[i].a_un.a_val;
	peer_read(peer, peer->random_at, &peer->random, sizeof(peer->random));
	hp_sys_close(fd);
}

enum refusal peer_read_mappings(struct peer *peer)
{
	int err;

	mappings_free(&peer->mappings);
	err = mappings_read(peer->pid, &peer->mappings);
	if (err && err != -ESRCH)
		return REFUSAL_DENIED;
	return peer->mappings.count ? REFUSAL_NONE : REFUSAL_GONE;
}

enum refusal peer_open(struct peer *peer, pid_t pid)
{
	*peer = (struct peer){ .pid = pid, .pidfd = process_open_pidfd(pid) };
	peer_find_thread(peer);
	peer->other.memory = open_own(peer, "mem", O_RDWR);
	peer->pagemap = open_own(peer, "pagemap", O_RDONLY);
	peer->root = open_own(peer, "root", O_PATH | O_DIRECTORY);
	read_random(peer);
	return peer_read_mappings(peer);
}

void peer_close(struct peer *peer)
{
	hp_sys_close(peer->pidfd);
	hp_sys_close(peer->other.memory);
	hp_sys_close(peer->pagemap);
	hp_sys_close(peer->root);
	map_free(&peer->waits.unsafe_until);
	mappings_free(&peer->mappings);
}

const struct hp_mapping *peer_mapping_at(const struct peer *peer, uintptr_t addr)
{
	size_t low = 0, high = peer->mappings.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct hp_mapping *mapping = &peer->mappings.items[middle];

		if (hp_span_has(mapping->span, addr))
			return mapping;
		if (addr < mapping->span.start)
			high = middle;
		else
			low = middle + 1;
	}
	return NULL;
}

bool peer_read(const struct peer *peer, uintptr_t addr, void *buffer, size_t len)
{
	return pread(peer->other.memory, buffer, len, (off_t)addr) == (ssize_t)len;
}

bool peer_write(const struct peer *peer, uintptr_t addr, const void *buffer, size_t len)
{
	return pwrite(peer->other.memory, buffer, len, (off_t)addr) == (ssize_t)len;
}

/* Without openat2(), an absolute link leads out of its root. Callers check what they get. */
int peer_find_path(const struct peer *peer, const char *path)
{
	const uint64_t how[] = { O_PATH | O_CLOEXEC, 0, IN_ROOT };
	long fd = hp_sys(openat2, peer->root, path, how, sizeof(how));

	if (fd != -ENOSYS && fd != -EPERM)
		return (int)fd;
	return hp_sys_open(peer->root, path + (*path == '/'), O_PATH);
}
