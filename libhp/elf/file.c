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

static int refuse(struct hp_elf *elf, enum hp_flaw flaw)
{
	elf->flaw = flaw;
	return flaw ? -ENOEXEC : 0;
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
	char start[512];
	ssize_t len = pread(elf->fd, start, sizeof(start), 0);

	return len < 0 ? -errno : refuse(elf, hp_flaw_of_start(start, len));
}

static enum hp_flaw flaw_of_type(uint16_t type)
{
	if (type == ET_EXEC || type == ET_DYN)
		return HP_FLAW_NONE;
	if (type == ET_REL)
		return HP_FLAW_RELOCATABLE;
	return type == ET_CORE ? HP_FLAW_CORE : HP_FLAW_OTHER_TYPE;
}

/* Not elf_getphdrnum(), which silently shortens a table that the file cuts off. */
static enum hp_flaw count_headers(Elf *handle, const GElf_Ehdr *ehdr, struct hp_elf *elf)
{
	size_t entry_size = gelf_fsize(handle, ELF_T_PHDR, 1, EV_CURRENT);
	GElf_Shdr first;

	elf->nr_phdr = ehdr->e_phnum;
	if (ehdr->e_phnum == PN_XNUM) {
		if (!gelf_getshdr(elf_getscn(handle, 0), &first))
			return HP_FLAW_BAD_HEADER;
		elf->nr_phdr = first.sh_info;
	}
	if (!elf->nr_phdr)
		return HP_FLAW_NO_LOAD;
	if (ehdr->e_phentsize != entry_size || elf->nr_phdr > MAX_HEADERS ||
	    ehdr->e_phoff < gelf_fsize(handle, ELF_T_EHDR, 1, EV_CURRENT))
		return HP_FLAW_BAD_HEADER;
	if (!is_in_file(elf, ehdr->e_phoff, elf->nr_phdr * entry_size))
		return HP_FLAW_SHORT_TABLE;
	return HP_FLAW_NONE;
}

static enum hp_flaw read_ehdr(Elf *handle, struct hp_elf *elf)
{
	GElf_Ehdr ehdr;
	enum hp_flaw flaw;

	if (!gelf_getehdr(handle, &ehdr))
		return HP_FLAW_BAD_HEADER;
	elf->type = ehdr.e_type;
	elf->machine = ehdr.e_machine;
	elf->elf_class = ehdr.e_ident[EI_CLASS];
	elf->byte_order = ehdr.e_ident[EI_DATA];
	elf->phdr_offset = ehdr.e_phoff;
	elf->lacks_tail = ehdr.e_shnum &&
			  !is_in_file(elf, ehdr.e_shoff, (uint64_t)ehdr.e_shnum * ehdr.e_shentsize);
	flaw = flaw_of_type(ehdr.e_type);
	return flaw ? flaw : count_headers(handle, &ehdr, elf);
}

static int read_table(Elf *handle, struct hp_elf *elf)
{
	enum hp_flaw flaw = HP_FLAW_NO_LOAD;

	elf->phdr = calloc(elf->nr_phdr, sizeof(*elf->phdr));
	elf->saved = calloc(elf->nr_phdr, sizeof(*elf->saved));
	if (!elf->phdr || !elf->saved)
		return -ENOMEM;
	for (size_t i = 0; i < elf->nr_phdr; i++) {
		Elf64_Phdr *phdr = &elf->phdr[i];

		if (!gelf_getphdr(handle, (int)i, phdr))
			return refuse(elf, HP_FLAW_SHORT_TABLE);
		elf->saved[i] = *phdr;
		elf->has_interpreter |= phdr->p_type == PT_INTERP;
		if (phdr->p_type != PT_LOAD)
			continue;
		if (phdr->p_filesz && !is_in_file(elf, phdr->p_offset, phdr->p_filesz))
			return refuse(elf, HP_FLAW_SHORT_SEGMENT);
		flaw = HP_FLAW_NONE;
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
	err = refuse(elf, read_ehdr(handle, elf));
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
	return err == -ENOEXEC ? hp_flaw_text(elf->flaw) : strerror(-err);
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
