#include "hugepagectl/attach/common/objects.h"

#include <string.h>

#include "hugepagectl/util/cli.h"
#include "libhp/base/sys.h"
#include "libhp/plan/offset.h"

/* -ENOEXEC also for a file that is too small, or for another machine. */
static int open_file(const struct remote *remote, const struct hp_mapping *mapping,
		     struct hp_elf *elf)
{
	int err = mapping_open_elf(remote->pid, mapping, elf);

	if (err || ((size_t)elf->stat.st_size >= HP_HUGE_SIZE && elf->elf_class == ELFCLASS64 &&
		    elf->machine == HP_BY_ARCH(EM_X86_64, EM_AARCH64)))
		return err;
	hp_elf_close(elf);
	return -ENOEXEC;
}

/* Whether the byte at @offset of @file is at @addr, or may have been moved there. */
static bool has_byte(const struct remote *remote, const struct hp_mapping *file, uintptr_t addr,
		     uint64_t offset)
{
	const struct hp_mapping *mapping = mappings_at(&remote->mappings, addr);

	return mapping && (mapping_may_be_moved(mapping) ||
			   (mapping->inode == file->inode && mapping->device == file->device &&
			    mapping->offset + (addr - mapping->span.start) == offset));
}

static bool is_loaded_at(const struct remote *remote, const struct hp_mapping *file,
			 const struct hp_elf *elf, uintptr_t bias)
{
	for (const Elf64_Phdr *phdr = elf->phdr; phdr < elf->phdr + elf->nr_phdr; phdr++) {
		uintptr_t last = phdr->p_filesz - 1;

		if (phdr->p_type == PT_LOAD && phdr->p_filesz &&
		    (!has_byte(remote, file, bias + phdr->p_vaddr, phdr->p_offset) ||
		     !has_byte(remote, file, bias + phdr->p_vaddr + last, phdr->p_offset + last)))
			return false;
	}
	return true;
}

/* Two segments can share a page of the file, so each is tried. */
static bool find_bias(const struct remote *remote, const struct hp_mapping *file,
		      const struct hp_elf *elf, uintptr_t *bias)
{
	for (const Elf64_Phdr *phdr = elf->phdr; phdr < elf->phdr + elf->nr_phdr; phdr++) {
		*bias = file->span.start - (phdr->p_vaddr + file->offset - phdr->p_offset);
		if (phdr->p_type == PT_LOAD && file->offset < phdr->p_offset + phdr->p_filesz &&
		    file->offset >= hp_round_down(phdr->p_offset, getpagesize()) &&
		    is_loaded_at(remote, file, elf, *bias))
			return true;
	}
	return false;
}

static bool is_writable(const struct remote *remote, uintptr_t addr)
{
	const struct hp_mapping *mapping = mappings_at(&remote->mappings, addr);

	return mapping && mapping->prot & PROT_WRITE;
}

/* The program may protect its data later. But then the loader has written to it. */
static bool is_data(const struct remote *remote, const struct hp_object *object,
		    struct hp_span span)
{
	struct hp_source source = { .object = object, .pagemap = remote->pagemap };
	struct hp_span pages = { hp_round_down(span.start, object->page_size),
				 hp_round_up(span.end, object->page_size) };

	return is_writable(remote, span.end - 1) ||
	       hp_span_len(hp_source_next_private(&source, &pages));
}

/* The loader maps the data last, and protects RELRO when it has relocated all. */
static bool is_ready(const struct remote *remote, const struct hp_object *object)
{
	struct hp_span relro = { 0 }, data = { 0 };

	for (const Elf64_Phdr *phdr = object->phdr; phdr < object->phdr + object->nr_phdr; phdr++) {
		uintptr_t start = object->bias + phdr->p_vaddr;

		if (phdr->p_type == PT_GNU_RELRO)
			relro = (struct hp_span){ start, hp_round_down(start + phdr->p_memsz,
								       object->page_size) };
		if (phdr->p_type == PT_LOAD && phdr->p_flags & PF_W && phdr->p_filesz)
			data = (struct hp_span){ start, start + phdr->p_filesz };
	}
	return !(hp_span_len(relro) && is_writable(remote, relro.start)) &&
	       (!data.end || hp_span_has(relro, data.end - 1) || is_data(remote, object, data));
}

static bool is_program(const struct remote *remote, const struct hp_elf *elf)
{
	struct stat st;

	return !stat(process_path(remote->pid, "exe").text, &st) && st.st_dev == elf->stat.st_dev &&
	       st.st_ino == elf->stat.st_ino;
}

/* @code is an executable mapping of @file, or was one. Returns where the object ends, or 0. */
static uintptr_t add_object(const struct remote *remote, const struct hp_mapping *code,
			    const struct hp_mapping *file, struct objects *objects)
{
	struct loaded loaded = { .code_bytes = hp_span_len(code->span), .on_file = *file };
	int err = open_file(remote, file, &loaded.elf);
	uintptr_t bias = 0;

	if (err == -ENOENT && code == file && loaded.code_bytes >= HP_HUGE_SIZE) {
		loaded.reason = HP_FILE_CHANGED;
	} else if (err) {
		return 0;
	} else if (!find_bias(remote, file, &loaded.elf, &bias)) {
		hp_elf_close(&loaded.elf);
		return 0;
	}
	loaded.path = cli_must(strdup(file->path));
	if (!loaded.reason) {
		loaded.object = hp_elf_object(&loaded.elf);
		loaded.object.bias = bias;
		loaded.object.path = loaded.path;
		loaded.object.is_main = is_program(remote, &loaded.elf);
		loaded.is_ready = is_ready(remote, &loaded.object);
	}
	*cli_append(objects->items, objects->count) = loaded;
	return loaded.reason ? 0 : bias + hp_object_span(&loaded.object).end;
}

void objects_find(const struct remote *remote, struct objects *objects)
{
	const struct mappings *all = &remote->mappings;
	uintptr_t covered = 0;

	*objects = (struct objects){ 0 };
	for (size_t i = 0; i < all->count; i++) {
		const struct hp_mapping *code = &all->items[i], *file;
		uintptr_t end;

		if (!(code->prot & PROT_EXEC) || !code->is_private || code->span.start < covered ||
		    (mapping_may_be_moved(code) && hp_span_len(code->span) < HP_HUGE_SIZE))
			continue;
		file = mappings_owner(all, i);
		end = file && *file->path == '/' ? add_object(remote, code, file, objects) : 0;
		covered = end ? end : covered;
	}
}

void objects_free(struct objects *objects)
{
	for (size_t i = 0; i < objects->count; i++) {
		if (!objects->items[i].reason)
			hp_elf_close(&objects->items[i].elf);
		free(objects->items[i].path);
	}
	free(objects->items);
}

bool loaded_is_mapped(const struct remote *remote, const struct loaded *loaded)
{
	const struct hp_mapping *now = mappings_at(&remote->mappings, loaded->on_file.span.start);

	return now && !mapping_may_be_moved(now) &&
	       is_loaded_at(remote, &loaded->on_file, &loaded->elf, loaded->object.bias);
}

struct hp_source loaded_source(const struct remote *remote, const struct loaded *loaded,
			       const struct hp_segment *segment)
{
	struct hp_source source = { .object = &loaded->object,
				    .segment = segment,
				    .file = { loaded->elf.fd, true },
				    .pagemap = remote->pagemap,
				    .st = loaded->elf.stat };

	hp_source_read_notes(&source);
	return source;
}

bool loaded_start_move(const struct remote *remote, const struct loaded *loaded, size_t index,
		       struct hp_segment *segment, struct hp_move *move)
{
	const struct hp_settings *settings = move->settings;

	if (!hp_segment_describe(&loaded->object, index, settings->edges, segment) ||
	    segment->kind == HP_DATA || hp_segment_select(settings, &loaded->object, segment))
		return false;
	*move = (struct hp_move){ .settings = settings,
				  .segment = *segment,
				  .source = loaded_source(remote, loaded, segment),
				  .offset = HP_OFFSET_ASKED,
				  .outcome.backend = HP_SMALL };
	hp_move_narrow(move);
	return true;
}

bool loaded_is_locked(const struct remote *remote, const struct loaded *loaded)
{
	FILE *locks = fopen("/proc/locks", "re");
	char line[256], holder[32], inode[32];
	bool holds = !locks;

	snprintf(holder, sizeof(holder), " %d ", remote->pid);
	snprintf(inode, sizeof(inode), ":%ju ", (uintmax_t)loaded->elf.stat.st_ino);
	while (locks && !holds && fgets(line, sizeof(line), locks))
		holds = strstr(line, "POSIX") && strstr(line, holder) && strstr(line, inode);
	if (locks)
		fclose(locks);
	return holds;
}
