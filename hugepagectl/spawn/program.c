#include "hugepagectl/spawn/program.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "hugepagectl/spawn/child.h"
#include "hugepagectl/spawn/launch.h"
#include "hugepagectl/spawn/locate.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/string.h"
#include "libhp/elf/file.h"
#include "libhp/plan/offset.h"

#define MAX_INTERPRETERS 5 /* the kernel's depth */

static char *search_path(const char *command)
{
	const char *path = getenv("PATH");
	char candidate[PATH_MAX];
	struct stat st;

	if (strchr(command, '/'))
		return realpath(command, NULL);
	for (const char *dir = path ? path : "/bin:/usr/bin", *end = ""; dir;
	     dir = *end ? end + 1 : NULL) {
		end = strchrnul(dir, ':');
		snprintf(candidate, sizeof(candidate), "%.*s%s%s", (int)(end - dir), dir,
			 end > dir ? "/" : "", command);
		if (!stat(candidate, &st) && S_ISREG(st.st_mode) && !access(candidate, X_OK))
			return realpath(candidate, NULL);
	}
	/* A library in the current directory. */
	return realpath(command, NULL);
}

/* The program that a script's first line names, looking through env. It points into @line. */
static const char *interpreter_of(const char *path, char line[256])
{
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	ssize_t len = fd < 0 ? -1 : pread(fd, line, 255, 0);
	char *rest;
	const char *word;

	if (fd >= 0)
		close(fd);
	if (len < 2 || line[0] != '#' || line[1] != '!')
		return NULL;
	line[len] = '\0';
	*strchrnul(line, '\n') = '\0';
	word = strtok_r(line + 2, " \t", &rest);
	if (!word || strcmp(basename(word), "env") != 0)
		return word;
	do
		word = strtok_r(NULL, " \t", &rest);
	while (word && (word[0] == '-' || strchr(word, '=')));
	return word;
}

static bool gains_privilege(const struct hp_elf *elf)
{
	struct statvfs fs;

	if (!fstatvfs(elf->fd, &fs) && fs.f_flag & ST_NOSUID)
		return false;
	return (elf->stat.st_mode & S_ISUID && elf->stat.st_uid != getuid()) ||
	       (elf->stat.st_mode & S_ISGID && elf->stat.st_gid != getgid()) ||
	       (getuid() && fgetxattr(elf->fd, "security.capability", NULL, 0) > 0);
}

static int inspect(struct hp_program *program)
{
	struct hp_elf elf;
	int err = hp_elf_open(program->path, &elf);

	if (err)
		return err;
	program->is_main = elf.is_program;
	if (elf.is_program && !elf.has_interpreter)
		program->obstacle = HP_STATIC;
	else if (elf.is_program && gains_privilege(&elf))
		program->obstacle = HP_SET_ID;
	hp_elf_close(&elf);
	return 0;
}

int hp_program_find(const char *command, struct hp_program *program)
{
	char line[256];
	int err = -ENOEXEC;

	*program = (struct hp_program){ 0 };
	for (int depth = 0; command && depth <= MAX_INTERPRETERS; depth++) {
		char *path = search_path(command);

		program->path = path ? cli_keep(path) : NULL;
		err = program->path ? inspect(program) : -errno;
		command = program->path && err == -ENOEXEC ? interpreter_of(program->path, line) :
							     NULL;
	}
	if (err)
		*program = (struct hp_program){ 0 };
	return err;
}

static const char *own_loader(void)
{
	for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next)
		if (map->l_addr == getauxval(AT_BASE) && *map->l_name)
			return map->l_name;
	return "/proc/self/exe"; /* it started us by name */
}

/* As ldd does it, but without LD_AUDIT, which would run code. */
static bool ask_for_trace(void *preload)
{
	const char *list = launch_preload_list(preload ? preload : "");
	char **kept = environ;

	for (char **entry = environ; *entry; entry++)
		if (!hp_string_starts(*entry, "LD_") ||
		    hp_string_starts(*entry, "LD_LIBRARY_PATH="))
			*kept++ = *entry;
	*kept = NULL;
	return !putenv(cli_text("LD_PRELOAD=%s", list)) &&
	       !setenv("LD_TRACE_LOADED_OBJECTS", "1", 1);
}

/* "\tNAME => PATH (0xADDRESS)", "\tPATH (0xADDRESS)" or "\tNAME => not found" */
static bool parse_library(struct hp_program *program, char *line, struct hp_library *library)
{
	char *arrow = strstr(line, " => "), *address = strrchr(line, '(');
	char *path = arrow ? arrow + 4 : line + 1;

	if (line[0] != '\t')
		return false;
	if (arrow && hp_string_starts(path, "not found") && !program->missing)
		program->missing = cli_keep(strndup(line + 1, arrow - line - 1));
	if (!address || address <= path)
		return false;
	address[-1] = '\0';
	*library = (struct hp_library){ path, strtoull(address + 1, NULL, 16) };
	return access(path, F_OK) == 0;
}

static void read_libraries(struct hp_program *program, FILE *output)
{
	struct hp_library library;
	bool is_anchored = false;
	char *line = NULL;
	size_t size = 0;

	while (getline(&line, &size, output) > 0) {
		if (!parse_library(program, line, &library))
			continue;
		if (strcmp(hp_string_base_name(library.name), PRELOAD_NAME) == 0) {
			is_anchored = library.address % HP_ANCHOR_ALIGN == 0;
			continue;
		}
		library.name = cli_keep(strdup(library.name));
		*cli_append(program->libraries, program->nr_libraries) = library;
		program->nr_anchored += is_anchored;
	}
	free(line);
	if (program->libraries)
		cli_keep(program->libraries);
}

int hp_program_list(struct hp_program *program, const char *preload)
{
	char *argv[] = { (char *)own_loader(), program->path, NULL };
	struct child loader = { argv, .prepare = ask_for_trace, (void *)preload,
				.stdio[STDERR_FILENO] = CHILD_NULL };
	int ends[2], err;
	FILE *output;

	if (program->obstacle == HP_STATIC)
		return 0;
	if (pipe2(ends, O_CLOEXEC))
		return -errno;
	loader.stdio[STDOUT_FILENO] = ends[1];
	err = child_start(&loader);
	close(ends[1]);
	output = cli_must(fdopen(ends[0], "r"));
	read_libraries(program, output);
	fclose(output);
	if (!err)
		child_wait(&loader);
	return err ? err : loader.status ? -ENOEXEC : 0;
}
