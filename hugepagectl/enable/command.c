/* hugepagectl enable and disable: the runtime in every program on the host. */
#include <errno.h>
#include <fcntl.h>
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
#include "hugepagectl/util/options.h"

static int enable(struct rootfs *rootfs, bool refreshes)
{
	const char *library = locate_preload();
	struct hp_text_error error;
	int status;

	if (!library)
		return EXIT_ERROR;
	/* An upgrade renews the copy whatever state the list is in, and leaves the list alone. */
	status = refreshes ? runtime_install(rootfs, library) : switch_on(rootfs, library);
	if (status || rootfs->is_dry_run || refreshes)
		return status;
	printf("The runtime is %s for every program that starts from now on.\n"
	       "Select programs in " HP_CONF_PATH ", or with: export LD_HUGEPAGE_LIB=1\n"
	       "To undo this: hugepagectl disable\n",
	       rootfs->nr_changes ? "enabled" : "already enabled");
	fflush(stdout);
	if (!hostwide_visit_conf(rootfs->root, NULL, NULL, &error))
		cli_warn(HP_CONF_PATH " is ignored: %s; see 'hugepagectl check'", error.text);
	return 0;
}

static int disable(struct rootfs *rootfs)
{
	int status = switch_off(rootfs);

	if (!status && !rootfs->is_dry_run)
		puts(rootfs->nr_changes ?
			     "The runtime is disabled for programs that start from now on." :
			     "The runtime is not enabled.");
	return status;
}

static int switch_mode(struct rootfs *rootfs, bool enables, bool refreshes)
{
	const char *etc = cli_format("%s/etc", rootfs->root);
	int lock, status;

	if (refreshes && !hostwide_is_on(rootfs->root))
		return EXIT_FINE;
	if (geteuid() && !*rootfs->root && !rootfs->is_dry_run)
		return cli_error(
			"this needs root: repeat it with sudo, or see the changes with --dry-run");
	/* Two of us must not edit the list at once. */
	lock = open(etc, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (lock < 0)
		return cli_error("%s: %s; --root takes the root directory of a system", etc,
				 strerror(errno));
	if (!rootfs->is_dry_run)
		flock(lock, LOCK_EX);
	status = enables ? enable(rootfs, refreshes) : disable(rootfs);
	if (!status && rootfs->is_dry_run && !rootfs->nr_changes)
		puts("There is nothing to do.");
	close(lock);
	return status;
}

static int run(bool enables, const char *about, int argc, char **argv)
{
	struct rootfs rootfs = { .root = "/" };
	bool refreshes = false;
	const struct cli_option options[] = {
		{ "refresh", NULL, "only if it is enabled already: renew the copy of the runtime",
		  .flag = &refreshes },
		{ "dry-run", NULL, "print the changes, and make none", .flag = &rootfs.is_dry_run },
		{ "root", "DIR", "change the system in DIR, not this one", .text = &rootfs.root },
		{ 0 }
	};
	const struct cli_command command = { enables ? "enable [options]" : "disable [options]",
					     about, options + !enables,
					     .exit_status = "0 fine, 2 an error." };
	char root[PATH_MAX];

	cli_parse(&command, argc, argv);
	if (optind < argc)
		return cli_error("unexpected '%s'; programs are selected in " HP_CONF_PATH,
				 argv[optind]);
	if (!realpath(rootfs.root, root))
		return cli_error("--root %s: %s", rootfs.root, strerror(errno));
	rootfs.root = root[1] ? root : "";
	return switch_mode(&rootfs, enables, refreshes);
}

int cmd_enable(int argc, char **argv)
{
	return run(
		true,
		"Load the runtime into every program, through /etc/ld.so.preload. Then variables such as\n"
		"LD_HUGEPAGE_LIB=1 work without LD_PRELOAD, and /etc/libhp.conf can select programs.\n"
		"By itself it selects nothing. It is safe to repeat.",
		argc, argv);
}

int cmd_disable(int argc, char **argv)
{
	return run(
		false,
		"Undo 'hugepagectl enable'. Programs that run already are not changed. If you have\n"
		"edited /etc/libhp.conf, it stays, and has no effect.",
		argc, argv);
}
