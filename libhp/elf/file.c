#include "libhp/elf/file.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Far beyond any real file. They bound the work that a corrupt size can cause. */
#define MAX_HEADERS (1 << 20)
#define MAX_DYNAMIC_SIZE (64 << 10)

#define BAD_HEADER "is corrupt: its ELF header is invalid"
#define SHORT_TABLE "is truncated or corrupt: its program headers lie past its end"
#define NO_LOAD "is an ELF file without LOAD segments"

static int refuse(struct hp_elf *elf, const char *flaw)
{
	elf->flaw = flaw;
	return flaw ? -ENOEXEC : 0;
}

static int refuse_damaged(struct hp_elf *elf, const char *flaw)
{
	elf->is_damaged = true;
	return refuse(elf, flaw);
}

static bool is_in_file(const struct hp_elf *elf, uint64_t offset, uint64_t len)
{
	uint64_t size = elf->stat.st_size;

	return offset <= size && len <= size - offset;
}

static int open_regular(const char *path, struct hp_elf *elf)
{
	/* Merely opening a device or a FIFO can have effects. */
	if (stat(path, &elf->stat))
		return -errno;
	if (S_ISREG(elf->stat.st_mode)) {
		elf->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
		if (elf->fd < 0 || fstat(elf->fd, &elf->stat))
			return -errno;
	}
	return refuse(elf, hp_flaw_of_mode(elf->stat.st_mode));
}

static int check_start(struct hp_elf *elf)
{
	char start[512] = "";
	ssize_t len = pread(elf->fd, start, sizeof(start), 0);

	if (len < 0 || refuse(elf, hp_flaw_of_start(start, len)))
		return len < 0 ? -errno : -ENOEXEC;
	if ((size_t)len < (start[EI_CLASS] == ELFCLASS32 ? sizeof(Elf32_Ehdr) : sizeof(Elf64_Ehdr)))
		return refuse_damaged(elf, "is truncated: it ends inside the ELF header");
	return 0;
}

static const char *flaw_of_type(uint16_t type)
{
	if (type == ET_EXEC || type == ET_DYN)
		return NULL;
	if (type == ET_REL)
		return "is a relocatable object; name the program or library that is linked from it";
	return type == ET_CORE ? "is a core dump, not a program or library" :
				 "is an ELF file, but neither a program nor a library";
}

/* Not elf_getphdrnum(), which silently shortens a table that the file cuts off. */
static int count_headers(Elf *handle, const GElf_Ehdr *ehdr, struct hp_elf *elf)
{
	size_t entry_size = gelf_fsize(handle, ELF_T_PHDR, 1, EV_CURRENT);
	GElf_Shdr first;

	elf->nr_phdr = ehdr->e_phnum;
	if (ehdr->e_phnum == PN_XNUM) {
		if (!gelf_getshdr(elf_getscn(handle, 0), &first))
			return refuse_damaged(elf, BAD_HEADER);
		elf->nr_phdr = first.sh_info;
	}
	if (!elf->nr_phdr)
		return refuse(elf, NO_LOAD);
	if (ehdr->e_phentsize != entry_size || elf->nr_phdr > MAX_HEADERS ||
	    ehdr->e_phoff < gelf_fsize(handle, ELF_T_EHDR, 1, EV_CURRENT))
		return refuse_damaged(elf, BAD_HEADER);
	if (!is_in_file(elf, ehdr->e_phoff, elf->nr_phdr * entry_size))
		return refuse_damaged(elf, SHORT_TABLE);
	return 0;
}

static int read_ehdr(Elf *handle, struct hp_elf *elf)
{
	GElf_Ehdr ehdr;

	if (!gelf_getehdr(handle, &ehdr))
		return refuse_damaged(elf, BAD_HEADER);
	elf->type = ehdr.e_type;
	elf->machine = ehdr.e_machine;
	elf->elf_class = ehdr.e_ident[EI_CLASS];
	elf->byte_order = ehdr.e_ident[EI_DATA];
	elf->phdr_offset = ehdr.e_phoff;
	elf->lacks_tail = ehdr.e_shnum &&
			  !is_in_file(elf, ehdr.e_shoff, (uint64_t)ehdr.e_shnum * ehdr.e_shentsize);
	return refuse(elf, flaw_of_type(ehdr.e_type)) ?: count_headers(handle, &ehdr, elf);
}

static int read_table(Elf *handle, struct hp_elf *elf)
{
	const char *flaw = NO_LOAD;

	elf->phdr = calloc(elf->nr_phdr, sizeof(*elf->phdr));
	elf->saved = calloc(elf->nr_phdr, sizeof(*elf->saved));
	if (!elf->phdr || !elf->saved)
		return -ENOMEM;
	for (size_t i = 0; i < elf->nr_phdr; i++) {
		Elf64_Phdr *phdr = &elf->phdr[i];

		if (!gelf_getphdr(handle, (int)i, phdr))
			return refuse_damaged(elf, SHORT_TABLE);
		elf->saved[i] = *phdr;
		elf->has_interpreter |= phdr->p_type == PT_INTERP;
		if (phdr->p_type != PT_LOAD)
			continue;
		if (phdr->p_filesz && !is_in_file(elf, phdr->p_offset, phdr->p_filesz))
			return refuse_damaged(
				elf, "is truncated or corrupt: a LOAD segment lies past its end");
		flaw = NULL;
	}
	return refuse(elf, flaw);
}

static Elf_Data *read_dynamic(Elf *handle, const struct hp_elf *elf)
{
	for (size_t i = 0; i < elf->nr_phdr; i++) {
		const Elf64_Phdr *phdr = &elf->phdr[i];

		if (phdr->p_type == PT_DYNAMIC && phdr->p_filesz <= MAX_DYNAMIC_SIZE &&
		    is_in_file(elf, phdr->p_offset, phdr->p_filesz))
			return elf_getdata_rawchunk(handle, (int64_t)phdr->p_offset, phdr->p_filesz,
						    ELF_T_DYN);
	}
	return NULL;
}

/* Older linkers do not set DF_1_PIE, and libraries such as libc have an interpreter. */
static bool is_program(Elf *handle, const struct hp_elf *elf)
{
	Elf_Data *dynamic;
	bool has_soname = false;
	GElf_Dyn entry;

	if (elf->type == ET_EXEC)
		return true;
	dynamic = read_dynamic(handle, elf);
	for (int i = 0; gelf_getdyn(dynamic, i, &entry) && entry.d_tag != DT_NULL; i++) {
		if (entry.d_tag == DT_FLAGS_1 && entry.d_un.d_val & DF_1_PIE)
			return true;
		has_soname |= entry.d_tag == DT_SONAME;
	}
	return elf->has_interpreter && !has_soname;
}

static int read_headers(struct hp_elf *elf)
{
	Elf *handle;
	int err;

	elf_version(EV_CURRENT);
	/* Not a mapping, which raises SIGBUS when somebody truncates the file. */
	handle = elf_begin(elf->fd, ELF_C_READ, NULL);
	err = read_ehdr(handle, elf);
	if (!err)
		err = read_table(handle, elf);
	if (!err)
		elf->is_program = is_program(handle, elf);
	elf_end(handle);
	return err;
}

int hp_elf_open(const char *path, struct hp_elf *elf)
{
	int err;

	*elf = (struct hp_elf){ .fd = -1 };
	err = open_regular(path, elf);
	if (!err)
		err = check_start(elf);
	if (!err)
		err = read_headers(elf);
	if (err)
		hp_elf_close(elf);
	return err;
}

void hp_elf_close(struct hp_elf *elf)
{
	if (elf->fd >= 0)
		close(elf->fd);
	free(elf->phdr);
	free(elf->saved);
	elf->fd = -1;
	elf->phdr = elf->saved = NULL;
	elf->nr_phdr = 0;
}

const char *hp_elf_strerror(const struct hp_elf *elf, int err)
{
	return err == -ENOEXEC ? elf->flaw : strerror(-err);
}

struct hp_object hp_elf_object(const struct hp_elf *elf)
{
	return (struct hp_object){
		.phdr = elf->phdr,
		.nr_phdr = elf->nr_phdr,
		.page_size = sysconf(_SC_PAGESIZE),
		.is_main = elf->is_program,
	};
}

bool hp_elf_bias(const struct hp_elf *elf, uintptr_t addr, uint64_t offset, uintptr_t *bias)
{
	for (const Elf64_Phdr *phdr = elf->phdr; phdr < elf->phdr + elf->nr_phdr; phdr++) {
		if (phdr->p_type != PT_LOAD || offset >= phdr->p_offset + phdr->p_filesz ||
		    offset < hp_round_down(phdr->p_offset, sysconf(_SC_PAGESIZE)))
			continue;
		*bias = addr - (phdr->p_vaddr + offset - phdr->p_offset);
		return true;
	}
	return false;
}
