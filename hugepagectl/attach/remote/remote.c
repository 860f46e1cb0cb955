#include "hugepagectl/attach/remote/remote.h"

#include <elf.h>
#include <stdio.h>

#include "libhp/base/sys.h"

#define MAX_TRIES 40

static int open_in_proc(const struct remote *remote, const char *name, int flags)
{
	return hp_sys_open(AT_FDCWD, process_path(remote->pid, name).text, flags);
}

void remote_find_thread(struct remote *remote)
{
	remote->thread = process_live_thread(remote->pid);
	snprintf(remote->maps.text, sizeof(remote->maps.text), "/proc/%d/maps", remote->thread);
}

static void read_random(struct remote *remote)
{
	int fd = open_in_proc(remote, "auxv", O_RDONLY);
	Elf64_auxv_t entries[64];
	long len = fd < 0 ? 0 : read(fd, entries, sizeof(entries));

	for (long i = 0; i < len / (long)sizeof(entries[0]); i++)
		if (entries[i].a_type == AT_RANDOM)
			remote->random_at = entries[i].a_un.a_val;
	remote_read(remote, remote->random_at, &remote->random, sizeof(remote->random));
	hp_sys_close(fd);
}

enum refusal remote_read_mappings(struct remote *remote)
{
	int err;

	mappings_free(&remote->mappings);
	err = mappings_read(remote->pid, &remote->mappings);
	if (err && err != -ESRCH)
		return REFUSAL_DENIED;
	return remote->mappings.count ? REFUSAL_NONE : REFUSAL_GONE;
}

enum refusal remote_open(struct remote *remote, pid_t pid)
{
	*remote = (struct remote){ .pid = pid,
				   .pidfd = process_open_pidfd(pid),
				   .writable_memory = -1,
				   .max_tries = MAX_TRIES };
	remote_find_thread(remote);
	remote->memory = open_in_proc(remote, "mem", O_RDONLY);
	remote->pagemap = open_in_proc(remote, "pagemap", O_RDONLY);
	read_random(remote);
	return remote_read_mappings(remote);
}

void remote_close(struct remote *remote)
{
	hp_sys_close(remote->pidfd);
	hp_sys_close(remote->memory);
	hp_sys_close(remote->writable_memory);
	hp_sys_close(remote->pagemap);
	waits_free(&remote->waits);
	mappings_free(&remote->mappings);
}

bool remote_read(const struct remote *remote, uintptr_t addr, void *buffer, size_t len)
{
	return pread(remote->memory, buffer, len, (off_t)addr) == (ssize_t)len;
}

bool remote_allow_writes(struct remote *remote)
{
	if (remote->writable_memory < 0)
		remote->writable_memory = open_in_proc(remote, "mem", O_WRONLY);
	return remote->writable_memory >= 0;
}

bool remote_write(const struct remote *remote, uintptr_t addr, const void *buffer, size_t len)
{
	return pwrite(remote->writable_memory, buffer, len, (off_t)addr) == (ssize_t)len;
}
