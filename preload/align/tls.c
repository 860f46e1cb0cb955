/*
 * With any auditor, glibc sizes static TLS before it loads the start-up libraries, which then have
 * to fit into a small surplus or fail to load. A surplus large enough for every program would come
 * out of each thread's stack, and break those that ask for small ones. So a program whose libraries
 * need more than there is starts over without this module, before any of its code has run.
 */
#include <string.h>

#include "libhp/base/string.h"
#include "libhp/base/sys.h"
#include "libhp/loader/linkmap.h"
#include "preload/align/align.h"

#define TUNABLE "glibc.rtld.optional_static_tls="
#define DEFAULT_OPTIONAL_TLS 512
#define OWN_NAME "libhp-align.so"
#define MAX_COMMAND_LINE (8 << 20) /* the kernel allows 6 MiB */

static char **find_variable(char **envp, const char *prefix)
{
	while (*envp && !hp_string_starts(*envp, prefix))
		envp++;
	return *envp ? envp : NULL;
}

/* What glibc's default surplus can spare, or what the tunable adds to it. */
static size_t allowance(const struct hp_process *process)
{
	char **tunables = find_variable(process->envp, "GLIBC_TUNABLES=");
	size_t size = DEFAULT_OPTIONAL_TLS;

	/* The tunable is older than audit version 2, but that is the sign that we have. */
	for (const char *at = tunables && process->honours_p_align ? *tunables : ""; *at; at++) {
		const char *digits = at;

		if (hp_string_starts(at, TUNABLE)) {
			digits += strlen(TUNABLE);
			size = hp_string_take_number(&digits, 10);
		}
	}
	return size > 2 * DEFAULT_OPTIONAL_TLS ? size - DEFAULT_OPTIONAL_TLS : DEFAULT_OPTIONAL_TLS;
}

/* Removes this module from LD_AUDIT, in place. False when it is not there. */
static bool leave_audit_list(char **envp)
{
	char **entry = find_variable(envp, "LD_AUDIT=");
	size_t name_len = strlen(OWN_NAME);
	char *end;

	for (char *item = entry ? strchrnul(*entry, '=') + 1 : NULL; item && *item;
	     item = *end ? end + 1 : end) {
		end = strchrnul(item, ':');
		if ((size_t)(end - item) < name_len || !hp_string_starts(end - name_len, OWN_NAME))
			continue;
		end += *end == ':';
		memmove(item, end, strlen(end) + 1);
		/* An old glibc prepares for auditors even when the list is empty. */
		if (strcmp(*entry, "LD_AUDIT=") == 0)
			for (; *entry; entry++)
				entry[0] = entry[1];
		return true;
	}
	return false;
}

/* The kernel's copy: started by name, the loader has taken its own arguments off the stack's. */
static char **read_arguments(void)
{
	long room = hp_sys(mmap, 0, MAX_COMMAND_LINE * (1 + sizeof(char *)), PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	int fd = hp_sys_open(AT_FDCWD, "/proc/self/cmdline", O_RDONLY);
	char *text = (char *)room, **argv = (char **)(text + MAX_COMMAND_LINE);
	long len = 0, got = -1;

	while (room >= 0 && (got = hp_sys(read, fd, text + len, MAX_COMMAND_LINE - 1 - len)) > 0)
		len += got;
	hp_sys_close(fd);
	if (got < 0)
		return NULL;
	for (long at = 0, i = 0; at < len; at += (long)strlen(text + at) + 1)
		argv[i++] = text + at;
	return argv;
}

static bool is_running_file(const char *path)
{
	struct stat file = { 0 }, running = { 0 };

	return path && !hp_sys(newfstatat, AT_FDCWD, path, &file, 0) &&
	       !hp_sys(newfstatat, AT_FDCWD, "/proc/self/exe", &running, 0) &&
	       file.st_dev == running.st_dev && file.st_ino == running.st_ino;
}

static void start_over(const struct hp_process *process)
{
	char **argv = read_arguments();
	const char *file = "/proc/self/exe";

	if (!argv || !leave_audit_list(process->envp))
		return;
	/* A name keeps the process's title. For a script, the first argument is the interpreter. */
	if (is_running_file(process->file))
		file = process->file;
	else if (is_running_file(argv[0]))
		file = argv[0];
	hp_sys(execve, file, argv, process->envp);
}

/* SIZE_MAX / 4 stands for "cannot be provided for". */
static size_t tls_size(const struct link_map *map)
{
	struct hp_object object;

	if (!hp_linkmap_find_headers(map, &object))
		return SIZE_MAX / 4;
	for (const Elf64_Phdr *phdr = object.phdr; phdr < object.phdr + object.nr_phdr; phdr++)
		/* The surplus cannot honour an alignment above the thread descriptor's. */
		if (phdr->p_type == PT_TLS)
			return phdr->p_align > 64 ? SIZE_MAX / 4 : phdr->p_memsz + phdr->p_align;
	return 0;
}

void hp_tls_count(const struct hp_process *process, const struct link_map *map)
{
	static bool has_tried;
	static size_t total;

	/* The vDSO has no file, and no TLS. */
	if (has_tried || hp_string_starts(map->l_name, "linux-vdso"))
		return;
	total += tls_size(map);
	if (total > DEFAULT_OPTIONAL_TLS && total > allowance(process)) {
		has_tried = true;
		start_over(process);
	}
}
