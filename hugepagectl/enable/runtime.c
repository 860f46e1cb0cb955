#include "hugepagectl/enable/runtime.h"

#include <string.h>

#include "hugepagectl/enable/stub.h"
#include "hugepagectl/enable/tryout.h"
#include "hugepagectl/host/hostwide/mode.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/span.h"

#define COPY HOSTWIDE_DIRECTORY "/" HOSTWIDE_COPY_NAME
#define CANDIDATE HOSTWIDE_DIRECTORY "/candidate.so"
#define PLACE(lib) HOSTWIDE_DIRECTORY "/" lib "/" HP_HOST_LIBRARY
#define LINK_UP "../" HOSTWIDE_COPY_NAME

/* One for each value that distributions give to $LIB. */
static const struct place {
	const char *path;
	const char *link;   /* to the copy, for a 64-bit loader */
	Elf32_Half machine; /* of the stub, for a 32-bit one */
	Elf32_Word flags;
} places[] = {
	{ PLACE("lib64"), .link = LINK_UP },
#ifdef __x86_64__
	{ PLACE("lib/x86_64-linux-gnu"), .link = "../" LINK_UP },
	{ PLACE("lib"), LINK_UP, .machine = EM_386 },
	{ PLACE("lib32"), .machine = EM_386 },
	{ PLACE("lib/i386-linux-gnu"), .machine = EM_386 },
	{ PLACE("libx32"), .machine = EM_X86_64 },
	{ PLACE("lib/x86_64-linux-gnux32"), .machine = EM_X86_64 },
#else
	{ PLACE("lib/aarch64-linux-gnu"), .link = "../" LINK_UP },
	/* With no float ABI in its flags, a library suits both kinds of loader. */
	{ PLACE("lib"), LINK_UP, EM_ARM, EF_ARM_EABI_VER5 },
	{ PLACE("lib/arm-linux-gnueabihf"), NULL, EM_ARM, EF_ARM_EABI_VER5 },
	{ PLACE("lib/arm-linux-gnueabi"), NULL, EM_ARM, EF_ARM_EABI_VER5 },
#endif
};

/* Plain "lib" is the 32-bit directory on most systems, and the 64-bit one on some. */
static bool is_lib_64_bit(const char *root)
{
	struct bytes libc;

	return !rootfs_read(root, "/usr/lib/libc.so.6", &libc) && libc.len > EI_CLASS &&
	       libc.data[EI_CLASS] == ELFCLASS64;
}

static int fill_place(struct rootfs *rootfs, const struct place *place)
{
	struct stub stub = stub_make(place->machine, place->flags);

	if (!place->machine || (place->link && is_lib_64_bit(rootfs->root)))
		return rootfs_link(rootfs, place->path, place->link);
	return rootfs_put(rootfs, place->path, (struct bytes){ (char *)&stub, sizeof(stub) });
}

/*
 * An anchor (libhp/plan/offset.h) takes bits of randomness from the address of every library behind
 * it. A user may choose that for one job, but not for every process on the host.
 */
static bool undo_anchor(struct bytes library)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)library.data;
	Elf64_Phdr *first = NULL;

	if (library.len < sizeof(*header) || header->e_phoff % sizeof(Elf64_Xword) ||
	    header->e_phoff > library.len ||
	    header->e_phnum > (library.len - header->e_phoff) / sizeof(*first))
		return false;
	for (size_t i = 0; i < header->e_phnum; i++) {
		Elf64_Phdr *phdr = (Elf64_Phdr *)(library.data + header->e_phoff) + i;

		if (phdr->p_type == PT_LOAD && first)
			first->p_align = phdr->p_align;
		else if (phdr->p_type == PT_LOAD)
			first = phdr;
	}
	return first;
}

/* Every new process would get a bad copy, so it is tried under another name first. */
static int put_copy(struct rootfs *rootfs, struct bytes copy)
{
	struct rootfs quiet = { .root = rootfs->root, .is_quiet = true };
	int status = 0;

	if (!rootfs->is_dry_run && !rootfs_has(rootfs, COPY, copy)) {
		status = rootfs_put(&quiet, CANDIDATE, copy);
		if (!status)
			status = tryout_library(rootfs->root, CANDIDATE);
		rootfs_remove(&quiet, CANDIDATE);
		rootfs_remove_empty(&quiet, CANDIDATE, HOSTWIDE_DIRECTORY);
	}
	return status ? status : rootfs_put(rootfs, COPY, copy);
}

int runtime_install(struct rootfs *rootfs, const char *library)
{
	struct bytes copy;
	int err = rootfs_read("", library, &copy), status;

	if (err || !undo_anchor(copy))
		status = cli_error("%s: %s; install libhp again", library,
				   err ? strerror(-err) : "it is damaged");
	else
		status = put_copy(rootfs, copy);
	for (size_t i = 0; i < HP_ARRAY_SIZE(places) && !status; i++)
		status = fill_place(rootfs, &places[i]);
	/* Only now can we see whether this system's $LIB is among the places. */
	return status || rootfs->is_dry_run ? status : tryout_library(rootfs->root, HOSTWIDE_ENTRY);
}

int runtime_remove(struct rootfs *rootfs)
{
	int status = 0;

	for (size_t i = 0; i < HP_ARRAY_SIZE(places) && !status; i++)
		status = rootfs_remove(rootfs, places[i].path);
	if (!status)
		status = rootfs_remove(rootfs, CANDIDATE);
	if (!status)
		status = rootfs_remove(rootfs, COPY);
	for (size_t i = 0; i < HP_ARRAY_SIZE(places); i++)
		rootfs_remove_empty(rootfs, places[i].path, HOSTWIDE_DIRECTORY);
	return status;
}

bool runtime_is_current(const char *root, const char *library)
{
	struct rootfs rootfs = { .root = root, .is_dry_run = true, .is_quiet = true };

	return !runtime_install(&rootfs, library) && !rootfs.nr_changes;
}
