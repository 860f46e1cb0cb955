#include "hugepagectl/hostwide/tryout.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hugepagectl/cli/cli.h"
#include "libhp/base/string.h"

#define SHELL "/bin/sh"
#define TIMEOUT_SECONDS 30
#define CANNOT_ENTER 125

__attribute__((noreturn)) static void start_shell(const char *root, const char *library, int output)
{
	/* It selects the shell and has no backend, so it logs each segment and moves none. */
	char *envp[] = { cli_text("LD_PRELOAD=%s", library), (char *)"HUGEPAGE_ELF=1",
			 (char *)"HUGEPAGE_BACKEND=none",    (char *)"HUGEPAGE_SEGMENTS=code",
			 (char *)"HUGEPAGE_LOG=stderr",	     NULL };

	if (*root && (chroot(root) || chdir("/") || access(SHELL, X_OK)))
		_exit(CANNOT_ENTER);
	dup2(output, STDERR_FILENO);
	alarm(TIMEOUT_SECONDS);
	execle(SHELL, "sh", "-c", "(exit 0)", NULL, envp);
	dprintf(output, SHELL ": %s\n", strerror(errno));
	_exit(EXIT_ERROR);
}

/* Whether the runtime has spoken. *@complaint gets the first line from anyone else. */
static bool read_output(int fd, char **complaint)
{
	FILE *output = cli_must(fdopen(fd, "r"));
	bool has_answer = false;
	char *line = NULL;
	size_t size = 0;

	while (getline(&line, &size, output) > 0) {
		*strchrnul(line, '\n') = '\0';
		if (hp_string_starts(line, "libhp["))
			has_answer = true;
		/* Another entry of ld.so.preload, or our own earlier one, may be broken already. */
		else if (!*complaint && !strstr(line, "from /etc/ld.so.preload"))
			*complaint = cli_text("%s", line);
	}
	free(line);
	fclose(output);
	return has_answer;
}

/* Returns the wait status, or -1 when the shell has ended well and the runtime was silent. */
static int run_shell(const char *root, const char *library, char **complaint)
{
	int ends[2], status = 0;
	bool has_answer;
	pid_t child;

	fflush(stdout);
	if (pipe2(ends, O_CLOEXEC) || (child = fork()) < 0) {
		*complaint = cli_text("%s", strerror(errno));
		return -1;
	}
	if (!child)
		start_shell(root, library, ends[1]);
	close(ends[1]);
	has_answer = read_output(ends[0], complaint);
	waitpid(child, &status, 0);
	/* An earlier copy in ld.so.preload answers too, so the loader's complaint counts. */
	if (!status && (!has_answer || (*complaint && strstr(*complaint, "LD_PRELOAD"))))
		return -1;
	return status;
}

int tryout_library(const char *root, const char *library)
{
	char *complaint = NULL, *from_outside = cli_text("%s%s", root, library);
	int status = run_shell(root, library, &complaint);

	if (status > 0 && WIFEXITED(status) && WEXITSTATUS(status) == CANNOT_ENTER)
		status = run_shell("", from_outside, &complaint);
	if (status)
		cli_warn("%s does not work in " SHELL
			 ", so it is not installed: %s; it must be built for this system's glibc",
			 from_outside,
			 complaint			   ? complaint :
			 status > 0 && WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) :
							     "the runtime did not start");
	free(from_outside);
	free(complaint);
	return status ? EXIT_ERROR : 0;
}
