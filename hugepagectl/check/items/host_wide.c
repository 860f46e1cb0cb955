#include <fcntl.h>
#include <string.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "hugepagectl/check/items/checks.h"
#include "hugepagectl/enable/runtime.h"
#include "hugepagectl/host/hostwide/mode.h"
#include "hugepagectl/host/record.h"
#include "hugepagectl/spawn/locate.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/sys.h"

static void check_entry(struct hp_checklist *list, const char *root)
{
	char *library = hp_sysroot_is_live(root) ? locate_preload() : NULL;

	if (!hostwide_is_public(root)) {
		hp_checklist_nok(list, "host-wide", "not every user can read " HOSTWIDE_LIST);
		hp_checklist_fix(list, "sudo chmod 644 " HOSTWIDE_LIST);
		hp_checklist_why(list, "the programs of those users load nothing that it lists");
	} else if (!library || runtime_is_current(root, library)) {
		hp_checklist_ok(list, "host-wide",
				HOSTWIDE_LIST " loads the runtime into every program");
	} else {
		hp_checklist_nok(list, "host-wide",
				 "the files in " HOSTWIDE_DIRECTORY
				 " are missing, or of another build");
		hp_checklist_fix(list, "sudo %shugepagectl enable", cli_bin());
		hp_checklist_why(list, HOSTWIDE_LIST
				 " loads that copy of the runtime into every program");
	}
	free(library);
}

static void check_conf(struct hp_check *check)
{
	struct hp_checklist *list = &check->list;
	struct hp_conf_error error;
	char line[24] = "";

	if (hostwide_visit_conf(check->host->root, NULL, NULL, &error)) {
		hp_checklist_ok(
			list, "conf", HP_CONF_PATH " has no mistake%s",
			check->is_host_wide ? "" : ", but counts only after 'hugepagectl enable'");
		return;
	}
	if (error.line)
		snprintf(line, sizeof(line), ":%zu", error.line);
	hp_checklist_nok(list, "conf", HP_CONF_PATH "%s: %s%s%s", line, error.text,
			 error.err ? ": " : "", error.err ? strerror(-error.err) : "");
	if (error.is_untrusted || error.err == -EACCES)
		hp_checklist_fix(list, "sudo chown root " HP_CONF_PATH
				       " && sudo chmod 644 " HP_CONF_PATH);
	else
		hp_checklist_fix(list, "sudoedit " HP_CONF_PATH);
	hp_checklist_why(list, "the whole file is ignored until then; see libhp.conf(5)");
}

void hp_check_host_wide(struct hp_check *check)
{
	char *conf = cli_text("%s" HP_CONF_PATH, check->host->root);

	if (check->is_host_wide)
		check_entry(&check->list, check->host->root);
	if (!access(conf, F_OK))
		check_conf(check);
	free(conf);
}

static void check_counting(struct hp_checklist *list, const struct hp_record *record, long nr_left)
{
	int mount = hp_sys_open(AT_FDCWD, record->mount, O_PATH | O_DIRECTORY);
	long mib = record->nr_pages * 2;
	struct statfs fs = { 0 };

	if (!hp_pool_has_budget(mount)) {
		hp_checklist_nok(list, "budget", "%s does not say which pages are ours",
				 record->mount);
		hp_checklist_fix(list, "sudo %shugepagectl pool reserve %ldM", cli_bin(), mib);
		hp_checklist_why(list, "until then the pool is not used");
	} else if (!fstatfs(mount, &fs) && (long)fs.f_blocks <= 0 && record->nr_others) {
		hp_checklist_nok(list, "budget", "%s cannot count our pages", record->mount);
		hp_checklist_fix(
			list,
			"sudo %shugepagectl pool release && sudo %shugepagectl pool reserve %ldM",
			cli_bin(), cli_bin(), mib);
		hp_checklist_why(list,
				 "on a mount without size=, other programs' pages count as ours");
	} else {
		hp_checklist_ok(list, "budget",
				"of the pages that 'pool reserve' added, %ld of %ld are free",
				nr_left, record->nr_pages);
	}
	hp_sys_close(mount);
}

void hp_check_budget(struct hp_check *check)
{
	struct hp_record record;

	check->nr_in_budget = LONG_MAX;
	if (!check->settings.has_budget)
		return;
	hp_record_read(check->host, &record);
	check->nr_in_budget = hp_record_budget_left(check->host, &record);
	if (record.nr_pages && hp_sysroot_is_live(check->host->root))
		check_counting(&check->list, &record, check->nr_in_budget);
	else
		hp_checklist_ok(&check->list, "budget",
				"only the pages that 'pool reserve' added are used: %ld",
				record.nr_pages);
}
