/* Executing the program again without this module, before any of its code has run. */
#include <string.h>

#include "libhp/base/string.h"
#include "libhp/base/sys.h"
#include "preload/align/align.h"

#define OWN_NAME "libhp-align.so"
#define RUNNING_FILE "/proc/self/exe"
#define MAX_COMMAND_LINE (8 << 20) /* the kernel allows 6 MiB */
#define MAX_SCRIPT_ARGUMENTS 2	   /* that the kernel puts before a script's name */

char **hp_align_find_variable(char **envp, const char *prefix)
{
	while (*envp && !hp_string_starts(*envp, prefix))
		envp++;
	return *envp ? envp : NULL;
}

/* Removes this module from LD_AUDIT, in place. False when it is not there. */
static bool leave_audit_list(char **envp)
{
	char **entry = hp_align_find_variable(envp, "LD_AUDIT=");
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

/* Without /proc there is no telling, and the answer is yes. */
static bool is_running_file(const char *path)
{
	struct stat file = { 0 }, running = { 0 };

	return path && !hp_sys(newfstatat, AT_FDCWD, path, &file, 0) &&
	       (hp_sys(newfstatat, AT_FDCWD, RUNNING_FILE, &running, 0) ||
		(file.st_dev == running.st_dev && file.st_ino == running.st_ino));
}

static bool is_script(const char *path)
{
	int fd = hp_sys_open(AT_FDCWD, path, O_RDONLY);
	char start[3] = "";

	hp_sys(read, fd, start, 2);
	hp_sys_close(fd);
	return strcmp(start, "#!") == 0;
}

/*
 * The file to execute, with its arguments in *@argv. It is the same name as before where that can
 * be, since the name becomes the process's title. NULL under an emulator such as Valgrind, which is
 * then the running file, and would be left behind.
 */
static const char *find_file(const struct hp_process *process, char ***argv)
{
	char **words = *argv;
	struct stat st;

	if (process->file && is_script(process->file)) {
		for (int i = 1; i <= MAX_SCRIPT_ARGUMENTS && words[i]; i++)
			if (strcmp(words[i], process->file) == 0)
				*argv = words + i;
		if (*argv != words)
			return is_running_file(words[0]) ? process->file : NULL;
		/* One script as another's interpreter. */
		return is_running_file(words[0]) ? words[0] : NULL;
	}
	if (is_running_file(process->file))
		return process->file;
	/* The loader was started by its name. */
	if (is_running_file(words[0]))
		return words[0];
	/* The file was given by a descriptor, which is closed now. */
	return hp_sys(newfstatat, AT_FDCWD, process->file, &st, 0) ? RUNNING_FILE : NULL;
}

void hp_align_restart(const struct hp_process *process)
{
	char **argv = read_arguments();
	const char *file;

	/* A loader that was started by its name has changed these, so they cannot serve. */
	if (!argv && process->has_interpreter)
		argv = process->argv;
	file = argv && *argv ? find_file(process, &argv) : NULL;
	if (file && leave_audit_list(process->envp))
		hp_sys(execve, file, argv, process->envp);
}
