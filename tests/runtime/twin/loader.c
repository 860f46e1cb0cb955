/* Steps with the loader. */
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <string.h>

#include "tests/runtime/twin/twin.h"

#define NR_STEPS_AFTER_CLOSE 16

/* The message of a failure names the caller, which a hook must not replace with itself. */
static void *end_lookup(void *result)
{
	if (!end_call(result)) {
		const char *message = dlerror();

		begin(NULL, "dlerror");
		end("%s", message ? message : "none");
	}
	return result;
}

/* A name alone is found through this program's own search path. */
static void *open_library(const struct library *library, int flags)
{
	/* No hook hears of a load by name of a library without _init, so it would stay small. */
	bool by_name = one_in(2) && (library->handle || strcmp(library->name, "libbare.so") != 0);

	flags |= one_in(2) ? RTLD_NOW : RTLD_LAZY;
	begin(NULL, "dlopen %s by %s flags=%d", library->name, by_name ? "name" : "path", flags);
	return end_lookup(dlopen(by_name ? library->name : library->path, flags));
}

static void close_library(const struct library *library, void *handle)
{
	begin(NULL, "dlclose %s", library->name);
	end_call(dlclose(handle) == 0);
}

void load(struct library *library)
{
	char *(*find_area)(const char *name);

	library->handle = open_library(library, 0);
	if (!library->handle)
		die(library->path);
	begin(NULL, "load %s", library->name);
	find_area = end_lookup(dlsym(library->handle, "big_area"));
	for (unsigned area = 0; area < NR_AREAS; area++)
		library->areas[area] = find_area(area_names[area]);
	memset(library->marks, 0, sizeof(library->marks));
}

void unload(struct library *library)
{
	close_library(library, library->handle);
	library->handle = NULL;
}

void step_dlsym(struct span span)
{
	static const char *const symbols[] = { "big_call_back", "getpid", "no_such_symbol" };
	static const char *const scopes[] = { "handle", "handle", "default", "next" };
	void *handles[] = { span.library->handle, span.library->handle, RTLD_DEFAULT, RTLD_NEXT };
	unsigned scope = below(LENGTH(scopes));
	const char *symbol = ONE_OF(symbols);
	char *found;

	begin(NULL, "dlsym %s %s", scopes[scope], symbol);
	found = end_lookup(dlsym(handles[scope], symbol));
	if (found && symbol == symbols[0]) {
		begin(NULL, "offset in the code");
		end("%td", found - span.library->areas[CODE]);
	}
}

void step_reopen(struct span span)
{
	void *handle = open_library(span.library, one_in(2) ? RTLD_NOLOAD : 0);

	begin(NULL, "is the same handle");
	if (end_call(handle == span.library->handle) && handle)
		close_library(span.library, handle);
}

void step_bad_open(struct span span)
{
	static const char *const files[] = { "libmissing.so", "./libmissing.so",
					     "$ORIGIN/libmissing.so", "/dev/null" };
	const char *file = ONE_OF(files);

	(void)span;
	begin(NULL, "dlopen %s", file);
	end_lookup(dlopen(file, RTLD_NOW));
}

static int count_headers(struct dl_phdr_info *info, size_t size, void *library)
{
	(void)size;
	return strcmp(info->dlpi_name, ((struct library *)library)->path) ? 0 : info->dlpi_phnum;
}

void step_list(struct span span)
{
	begin(NULL, "dl_iterate_phdr for %s", span.library->name);
	end("%d", dl_iterate_phdr(count_headers, span.library));
}

/* As malloc() and pthread_create() map memory: no hook sees it. */
static char *map_unseen(void *hint, size_t len)
{
	void *libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
	__typeof__(mmap) *own_mmap = dlsym(libc, "mmap");
	char *addr = own_mmap(hint, len, READ_WRITE, ANONYMOUS, -1, 0);

	if (addr == MAP_FAILED)
		die("cannot map fresh memory");
	dlclose(libc);
	return addr;
}

/*
 * What the runtime remembers of a closed library must not apply to the next mapping there. The
 * address is only a hint, since another thread may have been faster.
 */
static void use_old_place(struct library *library)
{
	char *old = library->areas[CODE];
	size_t len = library->areas[BSS] + BIG_SIZE - old;
	char *fresh = one_in(2) ? map_fresh(old, len) : map_unseen(old, len);

	for (unsigned area = 0; area < NR_AREAS; area++)
		library->areas[area] = fresh + (library->areas[area] - old);
	memset(library->marks, 0, sizeof(library->marks));
	begin(NULL, "fresh memory replaces %s", library->name);
	end_call(true);
	take_memory_steps(library, NR_STEPS_AFTER_CLOSE);
	munmap(fresh, len);
}

void step_reload(struct span span)
{
	read_all(self->own);
	unload(self->own);
	span.library = self->own;
	step_list(span);
	open_library(self->own, RTLD_NOLOAD);
	if (!one_in(4))
		use_old_place(self->own);
	load(self->own);
}
