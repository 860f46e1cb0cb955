/* hugepagectl enable and disable: the runtime in every program on the host. */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "hugepagectl/enable/runtime.h"
#include "hugepagectl/enable/switch.h"
#include "hugepagectl/host/hostwide/mode.h"
#include "hugepagectl/spawn/locate.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/commands.h"

#define COMMON_HELP                                                       \
	"     --dry-run         print the changes, and make none\n"       \
	"     --root DIR        change the system in DIR, not this one\n" \
	" -h, --help            show this help\n\n"                       \
	"Exit status: 0 fine, 2 an error.\n"

static const char enable_help[] =
	"Usage:\n"
	" hugepagectl enable [options]\n\n"
	"Load the runtime into every program, through /etc/ld.so.preload. Then variables such as\n"
	"LD_HUGEPAGE_LIB=1 work without LD_PRELOAD, and /etc/libhp.conf can select programs.\n"
	"By itself it selects nothing. It is safe to repeat.\n\n"
	"Options:\n"
	"     --refresh         only if it is enabled already: renew the copy of the runtime\n" COMMON_HELP;

static const char disable_help[] =
	"Usage:\n"
	" hugepagectl disable [options]\n\n"
	"Undo 'hugepagectl enable'. Programs that run already are not changed. If you have\n"
	"edited /etc/libhp.conf, it stays, and has no effect.\n\n"
	"Options:\n" COMMON_HELP;

struct request {
	bool enables, refreshes, help;
	struct rootfs rootfs;
	char root[PATH_MAX];
};

static int set_root(struct request *request, const char *path)
{
	if (!realpath(path, request->root))
		return cli_error("--root %s: %s", path, strerror(errno));
	if (!strcmp(request->root, "/"))
		*request->root = '\0';
	return 0;
}

static int parse(struct request *request, int argc, char **argv)
{
	static const struct option options[] = { { "refresh", no_argument, NULL, 'f' },
						 { "dry-run", no_argument, NULL, 'n' },
						 { "root", required_argument, NULL, 'r' },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	const char *command = request->enables ? "enable" : "disable";
	int option;

	request->rootfs.root = request->root;
	while ((option = getopt_long(argc, argv, "h", options + !request->enables, NULL)) != -1) {
		if (option == '?')
			return cli_try_help(command);
		if (option == 'r' && set_root(request, optarg))
			return EXIT_ERROR;
		request->refreshes |= option == 'f';
		request->rootfs.is_dry_run |= option == 'n';
		request->help |= option == 'h';
	}
	if (optind < argc)
		return cli_error("unexpected '%s'; programs are selected in " HP_CONF_PATH,
				 argv[optind]);
	return 0;
}

/* Two of us must not edit the list at once. Returns a descriptor, or -1 after a message. */
static int lock_etc(const struct request *request)
{
	char *path = cli_text("%s/etc", request->root);
	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		cli_warn("%s: %s; --root takes the root directory of a system", path,
			 strerror(errno));
	else if (!request->rootfs.is_dry_run)
		flock(fd, LOCK_EX);
	free(path);
	return fd;
}

static int enable(struct request *request)
{
	char *library = locate_preload();
	struct hp_conf_error error;
	int status;

	if (!library)
		return EXIT_ERROR;
	/* An upgrade renews the copy whatever state the list is in, and leaves the list alone. */
	status = request->refreshes ? runtime_install(&request->rootfs, library) :
				      switch_on(&request->rootfs, library);
	free(library);
	if (status || request->rootfs.is_dry_run || request->refreshes)
		return status;
	printf("The runtime is %s for every program that starts from now on.\n"
	       "Select programs in " HP_CONF_PATH ", or with: export LD_HUGEPAGE_LIB=1\n"
	       "To undo this: hugepagectl disable\n",
	       request->rootfs.nr_changes ? "enabled" : "already enabled");
	fflush(stdout);
	if (!hostwide_visit_conf(request->root, NULL, NULL, &error))
		cli_warn(HP_CONF_PATH " is ignored: %s; see 'hugepagectl check'", error.text);
	return 0;
}

static int disable(struct request *request)
{
	int status = switch_off(&request->rootfs);

	if (!status && !request->rootfs.is_dry_run)
		puts(request->rootfs.nr_changes ?
			     "The runtime is disabled for programs that start from now on." :
			     "The runtime is not enabled.");
	return status;
}

static int switch_mode(bool enables, int argc, char **argv)
{
	struct request request = { .enables = enables };
	int lock, status = parse(&request, argc, argv);

	if (request.help)
		fputs(enables ? enable_help : disable_help, stdout);
	if (status || request.help || (request.refreshes && !hostwide_is_on(request.root)))
		return status;
	if (geteuid() && !*request.root && !request.rootfs.is_dry_run)
		return cli_error(
			"this needs root: repeat it with sudo, or see the changes with --dry-run");
	lock = lock_etc(&request);
	if (lock < 0)
		return EXIT_ERROR;
	status = enables ? enable(&request) : disable(&request);
	if (!status && request.rootfs.is_dry_run && !request.rootfs.nr_changes)
		puts("There is nothing to do.");
	close(lock);
	return status;
}

int cmd_enable(int argc, char **argv)
{
	return switch_mode(true, argc, argv);
}

int cmd_disable(int argc, char **argv)
{
	return switch_mode(false, argc, argv);
}
