#include "hugepagectl/perf-map/perfmap.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hugepagectl/host/sysroot.h"
#include "hugepagectl/proc/process_state.h"

static bool has_own_mounts(pid_t pid)
{
	struct stat ours, theirs;

	return !stat(process_path(pid, "ns/mnt").text, &theirs) &&
	       !stat("/proc/self/ns/mnt", &ours) && ours.st_ino != theirs.st_ino;
}

/* What getpid() gives in the process: the last of its ids, one for each nested namespace. */
static pid_t innermost_pid(pid_t pid)
{
	char path[32], ids[512];
	const char *last;

	snprintf(path, sizeof(path), "/proc/%d/status", pid);
	if (!hp_sysroot_field(HP_LIVE, path, "NStgid:", ids, sizeof(ids)))
		return pid;
	last = strrchr(ids, '\t');
	return (pid_t)strtol(last ? last : ids, NULL, 10);
}

uid_t hp_process_owner(pid_t pid, uid_t otherwise)
{
	struct proc_status status;
	long uid;

	/* Not the owner of /proc/PID, which is root once a process has changed its user. */
	proc_status_read(pid, pid, &status);
	uid = proc_status_number(&status, "Uid");
	return uid < 0 ? otherwise : (uid_t)uid;
}

void hp_perfmap_init(struct hp_perfmap *map, pid_t pid, uid_t owner)
{
	pid_t live = process_live_thread(pid);

	*map = (struct hp_perfmap){ .owner = owner, .nr_paths = 1 };
	snprintf(map->paths[0], sizeof(map->paths[0]), "/tmp/perf-%d.map", pid);
	if (!has_own_mounts(pid))
		return;
	snprintf(map->root, sizeof(map->root), "/proc/%d/root", live);
	snprintf(map->paths[1], sizeof(map->paths[1]), "/proc/%d/root/tmp/perf-%d.map", live,
		 innermost_pid(pid));
	map->nr_paths = 2;
}

void hp_perfmap_free(struct hp_perfmap *map)
{
	hp_map_lines_free(&map->lines);
}

static int open_file(const struct hp_perfmap *map, const char *path, struct hp_elf *elf)
{
	char full[PATH_MAX + sizeof(map->root)];

	snprintf(full, sizeof(full), "%s%s", map->root, path);
	return hp_elf_open(full, elf);
}

static int describe(struct hp_perfmap *map, const struct hp_elf *elf, const char *path,
		    uintptr_t bias, struct hp_span code)
{
	struct hp_symbols symbols;
	int err = hp_symbols_read(elf, map->root, &symbols);

	if (!err)
		hp_mapfile_describe(&map->lines, &symbols, bias, code, basename(path));
	hp_symbols_free(&symbols);
	return err;
}

int hp_perfmap_add_moved(struct hp_perfmap *map, const struct hp_file_usage *file)
{
	struct hp_elf elf;
	uintptr_t bias;
	int err = open_file(map, file->path, &elf);

	if (err)
		return err;
	if (hp_elf_bias(&elf, file->mapped_at, file->mapped_offset, &bias))
		err = describe(map, &elf, file->path, bias, file->moved);
	else
		err = -ENOEXEC;
	hp_elf_close(&elf);
	return err;
}

int hp_perfmap_add_segment(struct hp_perfmap *map, const char *path, size_t index,
			   uintptr_t address)
{
	struct hp_elf elf;
	int err = open_file(map, path, &elf);

	if (err)
		return err;
	if (index < elf.nr_phdr && elf.phdr[index].p_type == PT_LOAD)
		err = describe(map, &elf, path, address - elf.phdr[index].p_vaddr,
			       (struct hp_span){ address, address + elf.phdr[index].p_memsz });
	else
		err = -ENOEXEC;
	hp_elf_close(&elf);
	return err;
}

int hp_perfmap_save(const struct hp_perfmap *map, size_t which)
{
	int err = hp_mapfile_merge(map->paths[which], map->owner, &map->lines);

	return which > 0 && (err == -EROFS || err == -ENOENT) ? 1 : err;
}
