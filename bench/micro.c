/*
 * micro chain LIBRARY N    calls the library's chain() N times
 * micro steps LIBRARY N    does that again and again, and prints a line after each N calls
 * micro mmap LIBRARY N     maps and unmaps a page N times, with the library loaded
 * micro dlopen DIRECTORY N loads DIRECTORY/0.so to DIRECTORY/N-1.so
 */
#include <dlfcn.h>
#include <err.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MIN_FENCES 300
#define FIRST_FENCE ((uintptr_t)1 << 36)
#define FENCE_STEP (256 << 10)

static void *load(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);

	if (!library)
		errx(EXIT_FAILURE, "%s", dlerror());
	return library;
}

static void run_chain(const char *path, long count)
{
	void (*chain)(void) = dlsym(load(path), "chain");

	if (!chain)
		errx(EXIT_FAILURE, "%s", dlerror());
	while (count--)
		chain();
}

static void run_steps(const char *path, long count)
{
	do
		run_chain(path, count);
	while (puts("step") >= 0 && !fflush(stdout));
}

static void *map_page(uintptr_t address, int prot)
{
	void *page = mmap((void *)address, 4096, prot, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	return page;
}

/*
 * The library gives the hooks a remapped range to compare each call with. The kernel's own time
 * varies by a tenth with the page's place in its tree of mappings, which differs between the sides;
 * so the page visits many places, between fences far from everything else. Their number and order
 * differ from run to run, or one shape of the tree would favour one side.
 */
static void run_mmap(const char *path, long count)
{
	long nr_fences = MIN_FENCES + getpid() * 7919L % MIN_FENCES, first = getpid() % nr_fences;

	load(path);
	for (long i = 0; i < nr_fences; i++)
		map_page(FIRST_FENCE + (first + i) % nr_fences * FENCE_STEP, PROT_NONE);
	for (long i = 0; i < count; i++) {
		uintptr_t place = FIRST_FENCE + i % nr_fences * FENCE_STEP + FENCE_STEP / 2;

		if (munmap(map_page(place, PROT_READ | PROT_WRITE), 4096))
			err(EXIT_FAILURE, "munmap");
	}
}

static void run_dlopen(const char *directory, long count)
{
	char path[PATH_MAX];

	for (long i = 0; i < count; i++) {
		snprintf(path, sizeof(path), "%s/%ld.so", directory, i);
		load(path);
	}
}

int main(int argc, char **argv)
{
	long count = argc == 4 ? strtol(argv[3], NULL, 10) : 0;

	if (count > 0 && !strcmp(argv[1], "chain"))
		run_chain(argv[2], count);
	else if (count > 0 && !strcmp(argv[1], "steps"))
		run_steps(argv[2], count);
	else if (count > 0 && !strcmp(argv[1], "mmap"))
		run_mmap(argv[2], count);
	else if (count > 0 && !strcmp(argv[1], "dlopen"))
		run_dlopen(argv[2], count);
	else
		errx(EXIT_FAILURE, "usage: micro chain|steps|mmap|dlopen PATH N");
	return EXIT_SUCCESS;
}
