#include "libhp/elf/alignment.h"

#include <fcntl.h>
#include <gnu/libc-version.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "libhp/plan/offset.h"

bool hp_glibc_honours_p_align(void)
{
	return strverscmp(gnu_get_libc_version(), "2.35") >= 0;
}

/* The file's size does not matter. Two mappings of an odd length cannot both be aligned by luck. */
bool hp_filesystem_aligns(const char *path)
{
	size_t len = 2 * HP_HUGE_SIZE + getpagesize();
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	void *probes[3];
	bool aligns = true;

	if (fd < 0)
		return true;
	for (size_t i = 0; i < HP_ARRAY_SIZE(probes); i++)
		probes[i] = mmap(NULL, len, PROT_NONE, MAP_PRIVATE, fd, 0);
	for (size_t i = 0; i < HP_ARRAY_SIZE(probes); i++) {
		if (probes[i] == MAP_FAILED)
			continue;
		aligns &= (uintptr_t)probes[i] % HP_HUGE_SIZE == 0;
		munmap(probes[i], len);
	}
	close(fd);
	return aligns;
}

static bool kernel_honours_p_align(void)
{
	struct utsname system;

	return !uname(&system) && strverscmp(system.release, "5.10") >= 0;
}

bool hp_loads_aligned(const char *path, const struct hp_elf *elf)
{
	struct hp_object object = hp_elf_object(elf);
	size_t align = hp_object_align(&object);

	if (elf->type == ET_EXEC)
		return true;
	if (elf->is_program)
		return align >= HP_HUGE_SIZE && kernel_honours_p_align();
	/* The loader then picks the place inside an anonymous mapping, whatever the filesystem. */
	if (hp_glibc_honours_p_align() && align > object.page_size)
		return align >= HP_HUGE_SIZE;
	return hp_filesystem_aligns(path);
}
