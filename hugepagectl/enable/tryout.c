#include "hugepagectl/enable/tryout.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hugepagectl/host/hostwide/mode.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/string.h"

#define SHELL "/bin/sh"
#define TIMEOUT_SECONDS 30
#define CANNOT_ENTER 125
#define NOBODY 65534

struct tryout {
	const char *root, *library;
	bool as_user;
};

static bool enter(struct tryout tryout)
{
	if (*tryout.root && (chroot(tryout.root) || chdir("/")))
		return false;
	if (tryout.as_user && (setgroups(0, NULL) || setgid(NOBODY) || setuid(NOBODY)))
		return false;
	return !access(SHELL, X_OK);
}

__attribute__((noreturn)) static void start_shell(struct tryout tryout, int output)
{
	/* It selects the shell and has no backend, so it logs each segment and moves none. */
	char *envp[] = { cli_text("LD_PRELOAD=%s", tryout.library),
			 (char *)"HUGEPAGE_ELF=1",
			 (char *)"HUGEPAGE_BACKEND=none",
			 (char *)"HUGEPAGE_SEGMENTS=code",
			 (char *)"HUGEPAGE_LOG=stderr",
			 NULL };

	if (!enter(tryout))
		_exit(CANNOT_ENTER);
	dup2(output, STDERR_FILENO);
	alarm(TIMEOUT_SECONDS);
	execle(SHELL, "sh", "-c", "(exit 0)", NULL, envp);
	dprintf(output, SHELL ": %s\n", strerror(errno));
	_exit(EXIT_ERROR);
}

/* Whether the runtime has spoken. *@complaint gets the first line from anyone else. */
static bool read_output(int fd, const char **complaint)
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
			*complaint = cli_format("%s", line);
	}
	free(line);
	fclose(output);
	return has_answer;
}

/* Returns the wait status, or -1 when the shell has ended well and the runtime was silent. */
static int run_shell(struct tryout tryout, const char **complaint)
{
	int ends[2], status = 0;
	bool has_answer;
	pid_t child;

	fflush(stdout);
	if (pipe2(ends, O_CLOEXEC) || (child = fork()) < 0) {
		*complaint = cli_format("%s", strerror(errno));
		return -1;
	}
	if (!child)
		start_shell(tryout, ends[1]);
	close(ends[1]);
	has_answer = read_output(ends[0], complaint);
	waitpid(child, &status, 0);
	/* An earlier copy in ld.so.preload answers too, so the loader's complaint counts. */
	if (!status && (!has_answer || (*complaint && strstr(*complaint, "LD_PRELOAD"))))
		return -1;
	return status;
}

static bool cannot_enter(int status)
{
	return status > 0 && WIFEXITED(status) && WEXITSTATUS(status) == CANNOT_ENTER;
}

static const char *cause_of(int status, const char *complaint)
{
	if (complaint)
		return complaint;
	return status > 0 && WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) :
						   "the runtime did not start";
}

/* A policy such as fapolicyd's, or a directory's mode, may deny to users what it allows to root. */
static int try_as_user(const char *root, const char *library)
{
	const char *complaint = NULL;
	int status = run_shell((struct tryout){ root, library, true }, &complaint);

	if (status && !cannot_enter(status))
		cli_warn(
			"%s%s works for root but not for other users, so it is not installed: %s; let every user read " HOSTWIDE_DIRECTORY
			", also in the rules of fapolicyd, or use hugepagectl run",
			root, library, cause_of(status, complaint));
	return status && !cannot_enter(status) ? EXIT_ERROR : 0;
}

int tryout_library(const char *root, const char *library)
{
	const char *complaint = NULL, *from_outside = cli_format("%s%s", root, library);
	int status = run_shell((struct tryout){ root, library, false }, &complaint);

	if (cannot_enter(status))
		status = run_shell((struct tryout){ "", from_outside, false }, &complaint);
	if (status)
		cli_warn("%s does not work in " SHELL
			 ", so it is not installed: %s; it must be built for this system's glibc",
			 from_outside, cause_of(status, complaint));
	return status ? EXIT_ERROR : try_as_user(root, library);
}
