#include <string.h>
#include <unistd.h>

#include "hugepagectl/check/items/checks.h"
#include "hugepagectl/enable/runtime.h"
#include "hugepagectl/host/hostwide/mode.h"
#include "hugepagectl/host/record.h"
#include "hugepagectl/spawn/locate.h"
#include "libhp/base/sys.h"

static void check_entry(struct hp_check *check)
{
	const char *library = check->is_live ? locate_preload() : NULL;

	if (!hostwide_is_public(check->host->root))
		hp_check_add(check, "host-wide", "not every user can read " HOSTWIDE_LIST,
			     "sudo chmod 644 " HOSTWIDE_LIST,
			     "the programs of those users load nothing that it lists");
	else if (library && !runtime_is_current(check->host->root, library))
		hp_check_add(check, "host-wide",
			     "the files in " HOSTWIDE_DIRECTORY " are missing, or of another build",
			     cli_format("sudo %shugepagectl enable", cli_bin()),
			     HOSTWIDE_LIST " loads that copy of the runtime into every program");
	else
		hp_check_ok(check, "host-wide",
			    HOSTWIDE_LIST " loads the runtime into every program");
}

static void check_conf(struct hp_check *check)
{
	struct hp_text_error error;
	const char *summary;

	if (hostwide_visit_conf(check->host->root, NULL, NULL, &error)) {
		hp_check_ok(check, "conf", HP_CONF_PATH " has no mistake%s",
			    check->is_host_wide ? "" :
						  ", but counts only after 'hugepagectl enable'");
		return;
	}
	summary = cli_format(HP_CONF_PATH "%s: %s%s%s",
			     error.line ? cli_format(":%zu", error.line) : "", error.text,
			     error.err ? ": " : "", error.err ? strerror(-error.err) : "");
	hp_check_add(check, "conf", summary,
		     error.is_untrusted || error.err == -EACCES ?
			     "sudo chown root " HP_CONF_PATH " && sudo chmod 644 " HP_CONF_PATH :
			     "sudoedit " HP_CONF_PATH,
		     "the whole file is ignored until then; see libhp.conf(5)");
}

static void check_budget(struct hp_check *check)
{
	struct hp_record record;
	struct statfs fs = { 0 };
	const char *reserve;
	int mount;

	hp_record_read(check->host, &record);
	check->nr_in_budget = hp_record_budget_left(check->host, &record);
	reserve =
		cli_format("sudo %shugepagectl pool reserve %ldM", cli_bin(), record.nr_pages * 2);
	mount = hp_sys_open(AT_FDCWD, record.mount, O_PATH | O_DIRECTORY);
	if (!record.nr_pages || !check->is_live)
		hp_check_ok(check, "budget",
			    "only the pages that 'pool reserve' added are used: %ld",
			    record.nr_pages);
	else if (!hp_pool_has_budget(mount))
		hp_check_add(check, "budget",
			     cli_format("%s does not say which pages are ours", record.mount),
			     reserve, "until then the pool is not used");
	else if (!fstatfs(mount, &fs) && (long)fs.f_blocks <= 0 && record.nr_others)
		hp_check_add(
			check, "budget", cli_format("%s cannot count our pages", record.mount),
			cli_format("sudo %shugepagectl pool release && %s", cli_bin(), reserve),
			"on a mount without size=, other programs' pages count as ours");
	else
		hp_check_ok(check, "budget",
			    "of the pages that 'pool reserve' added, %ld of %ld are free",
			    check->nr_in_budget, record.nr_pages);
	hp_sys_close(mount);
}

void hp_check_host_wide(struct hp_check *check)
{
	if (check->is_host_wide)
		check_entry(check);
	if (!access(cli_format("%s" HP_CONF_PATH, check->host->root), F_OK))
		check_conf(check);
	check->nr_in_budget = LONG_MAX;
	if (check->settings.has_budget)
		check_budget(check);
}
