#include "hugepagectl/spawn/temp_log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hugepagectl/util/cli.h"

/*
 * Children that drop their privileges must be able to append, so the file is writable for all. Its
 * name is random, and others cannot list the directory.
 */
static bool create_log(char path[PATH_MAX])
{
	const char *tmp = getenv("TMPDIR");
	size_t len;
	int fd;

	snprintf(path, PATH_MAX - 16, "%s/hugepagectl-XXXXXX", tmp && *tmp == '/' ? tmp : "/tmp");
	if (!mkdtemp(path) || chmod(path, 0711))
		return false;
	len = strlen(path);
	snprintf(path + len, PATH_MAX - len, "/log-XXXXXX");
	fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0)
		return false;
	fchmod(fd, 0622);
	close(fd);
	return true;
}

int temp_log_create(char path[PATH_MAX])
{
	if (!create_log(path))
		return cli_error("cannot create %s: %s; set TMPDIR", path, strerror(errno));
	return 0;
}

static bool goes_to_stderr(void)
{
	const char *wanted = getenv("HUGEPAGE_LOG");

	return wanted && strcmp(wanted, "stderr") == 0;
}

const char *temp_log_user_file(void)
{
	const char *wanted = getenv("HUGEPAGE_LOG");

	return wanted && *wanted && !goes_to_stderr() ? wanted : NULL;
}

static void copy_log(const char *path, FILE *to)
{
	FILE *from = fopen(path, "re");
	char buffer[BUFSIZ];
	size_t len;

	if (!from)
		return;
	while ((len = fread(buffer, 1, sizeof(buffer), from)))
		fwrite(buffer, 1, len, to);
	fclose(from);
}

void temp_log_finish(const char *path)
{
	const char *user_file = temp_log_user_file();
	FILE *to = user_file ? fopen(user_file, "ae") : NULL;
	char *directory = cli_must(strdup(path));

	if (to) {
		copy_log(path, to);
		fclose(to);
	} else if (goes_to_stderr()) {
		copy_log(path, stderr);
	}
	unlink(path);
	*strrchr(directory, '/') = '\0';
	rmdir(directory);
	free(directory);
}
