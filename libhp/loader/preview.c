#include "libhp/loader/preview.h"

#include <sys/auxv.h>

#include "libhp/base/sys.h"
#include "libhp/loader/seen.h"
#include "libhp/plan/offset.h"

/* If the dynamic section or a name is longer, we assume that another library is needed. */
#define MAX_ENTRIES 64
#define NAME_SIZE 128

static uint64_t file_offset_of(const struct hp_object *object, uint64_t addr)
{
	for (const Elf64_Phdr *phdr = object->phdr; phdr < object->phdr + object->nr_phdr; phdr++)
		if (phdr->p_type == PT_LOAD && addr - phdr->p_vaddr < phdr->p_filesz)
			return addr - phdr->p_vaddr + phdr->p_offset;
	return 0;
}

static bool is_loaded(int fd, uint64_t name_offset)
{
	char name[NAME_SIZE] = "";

	hp_sys(pread64, fd, name, sizeof(name) - 1, name_offset);
	return hp_seen_has_name(name);
}

static bool needs_more(int fd, const struct hp_object *object)
{
	Elf64_Dyn entries[MAX_ENTRIES] = { 0 };
	uint64_t names = 0;
	size_t count = 0;

	for (const Elf64_Phdr *phdr = object->phdr; phdr < object->phdr + object->nr_phdr; phdr++)
		if (phdr->p_type == PT_DYNAMIC)
			hp_sys(pread64, fd, entries, sizeof(entries), phdr->p_offset);
	for (; count < MAX_ENTRIES && entries[count].d_tag != DT_NULL; count++)
		if (entries[count].d_tag == DT_STRTAB)
			names = file_offset_of(object, entries[count].d_un.d_ptr);
	for (size_t i = 0; i < count; i++)
		if (entries[i].d_tag == DT_NEEDED && !is_loaded(fd, names + entries[i].d_un.d_val))
			return true;
	return count == MAX_ENTRIES;
}

/* To align a library, glibc first maps more than it needs. */
static size_t first_mapping(const struct hp_object *object, bool honours_p_align)
{
	size_t len = hp_span_len(hp_object_span(object)), align = hp_object_align(object);

	if (!honours_p_align || align == object->page_size)
		return len;
	return (len > align ? len : align) + align;
}

size_t hp_preview_load(const char *path, bool honours_p_align)
{
	Elf64_Phdr headers[HP_MAX_HEADERS];
	struct hp_object object = { .phdr = headers, .page_size = getauxval(AT_PAGESZ) };
	int fd = hp_sys_open(AT_FDCWD, path, O_RDONLY);
	bool matters;

	if (fd < 0)
		return 0;
	object.nr_phdr = hp_headers_read(fd, headers);
	matters = hp_span_len(hp_object_span(&object)) >= HP_HUGE_SIZE || needs_more(fd, &object);
	hp_sys_close(fd);
	return matters ? first_mapping(&object, honours_p_align) : 0;
}
