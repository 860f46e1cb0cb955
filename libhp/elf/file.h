/* The headers of an ELF program or library on disk: any class, byte order and machine. */
#ifndef HP_ELF_FILE_H
#define HP_ELF_FILE_H

#include <sys/stat.h>

#include "libhp/elf/flaw.h"
#include "libhp/plan/segment.h"

struct hp_elf {
	Elf64_Phdr *phdr;	  /* widened, in this machine's byte order; edit.h changes these */
	Elf64_Phdr *saved;	  /* the same, as the file has them */
	size_t nr_phdr;		  /* with PN_XNUM resolved */
	uint64_t phdr_offset;	  /* of the table in the file */
	uint16_t type;		  /* ET_EXEC or ET_DYN */
	uint16_t machine;	  /* EM_* */
	unsigned char elf_class;  /* ELFCLASS32 or ELFCLASS64 */
	unsigned char byte_order; /* ELFDATA2LSB or ELFDATA2MSB */
	bool is_program;	  /* PIE and static ones too; not a library that can be run */
	bool has_interpreter;
	bool lacks_tail; /* cut short after its last segment: it loads, but is not edited */
	int fd;		 /* read-only */
	struct stat stat;
	const char *flaw; /* after -ENOEXEC: what the file is instead, as in flaw.h */
	bool is_damaged;  /* and whether that is a broken ELF file */
};

/*
 * Reads the headers and nothing else, and never waits on a FIFO or opens a device. Returns 0, or a
 * negative errno with nothing left to close. -ENOEXEC means that @path is not a sound program or
 * library, and elf->flaw says what it is.
 */
int hp_elf_open(const char *path, struct hp_elf *elf);
/* Harmless after a failed hp_elf_open(), or a second time. */
void hp_elf_close(struct hp_elf *elf);
/* The cause of @err, which hp_elf_open() returned for @elf, as a phrase. */
const char *hp_elf_strerror(const struct hp_elf *elf, int err);

/* @elf as an object, at a bias of 0 and without names. It borrows elf->phdr. */
struct hp_object hp_elf_object(const struct hp_elf *elf);
/* The bias of @elf, if the loader has mapped its @offset at @addr. False if it never does. */
bool hp_elf_bias(const struct hp_elf *elf, uintptr_t addr, uint64_t offset, uintptr_t *bias);

#endif
