#include "libhp/elf/patch.h"

#include <errno.h>
#include <libelf.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static size_t table_size(const struct hp_elf *elf)
{
	return elf->nr_phdr *
	       (elf->elf_class == ELFCLASS32 ? sizeof(Elf32_Phdr) : sizeof(Elf64_Phdr));
}

static Elf32_Phdr narrow(const Elf64_Phdr *phdr)
{
	return (Elf32_Phdr){
		.p_type = phdr->p_type,
		.p_offset = phdr->p_offset,
		.p_vaddr = phdr->p_vaddr,
		.p_paddr = phdr->p_paddr,
		.p_filesz = phdr->p_filesz,
		.p_memsz = phdr->p_memsz,
		.p_flags = phdr->p_flags,
		.p_align = phdr->p_align,
	};
}

/* Not elf_update(), which would also rewrite other headers, and cut off appended data. */
static bool encode(const struct hp_elf *elf, const Elf64_Phdr *phdr, void *table)
{
	Elf_Data data = {
		.d_buf = table,
		.d_type = ELF_T_PHDR,
		.d_version = EV_CURRENT,
		.d_size = table_size(elf),
	};

	if (elf->elf_class == ELFCLASS64) {
		memcpy(table, phdr, data.d_size);
		return elf64_xlatetof(&data, &data, elf->byte_order);
	}
	for (size_t i = 0; i < elf->nr_phdr; i++)
		((Elf32_Phdr *)table)[i] = narrow(&phdr[i]);
	return elf32_xlatetof(&data, &data, elf->byte_order);
}

/* One write nearly always does it. When the rest of a short write fails, its start is undone. */
static int write_or_undo(int fd, const char *old, const char *new, size_t len, off_t offset)
{
	for (size_t done = 0; done < len;) {
		ssize_t count = pwrite(fd, new + done, len - done, offset + (off_t)done);
		int err = count < 0 ? -errno : -EIO;

		if (count > 0)
			done += count;
		else if (err != -EINTR)
			return !done || pwrite(fd, old, done, offset) == (ssize_t)done ? err : -EIO;
	}
	return 0;
}

static int write_difference(const struct hp_elf *elf, int fd, const char *old, const char *new)
{
	size_t start = 0, end = table_size(elf);

	while (start < end && old[start] == new[start])
		start++;
	while (start < end && old[end - 1] == new[end - 1])
		end--;
	return write_or_undo(fd, old + start, new + start, end - start,
			     (off_t)(elf->phdr_offset + start));
}

/* By content, since overlayfs may give a file another inode when it is opened for writing. */
static int check_table(const struct hp_elf *elf, int fd, const char *old, const char *new,
		       char *found)
{
	size_t size = table_size(elf);
	ssize_t count = pread(fd, found, size, (off_t)elf->phdr_offset);

	if (count < 0)
		return -errno;
	if ((size_t)count == size && (!memcmp(found, old, size) || !memcmp(found, new, size)))
		return 0;
	return -ESTALE;
}

int hp_elf_patch(const struct hp_elf *elf, int fd)
{
	size_t size = table_size(elf);
	char *old = calloc(3, size), *new;
	int err = -EINVAL;

	if (!old)
		return -ENOMEM;
	new = old + size;
	if (encode(elf, elf->saved, old) && encode(elf, elf->phdr, new))
		err = check_table(elf, fd, old, new, new + size);
	if (!err)
		err = write_difference(elf, fd, old, new);
	free(old);
	return err;
}
