#include <string.h>

#include "hugepagectl/bench/common/tlb_reach.h"
#include "hugepagectl/check/items/checks.h"
#include "libhp/base/span.h"
#include "libhp/format/format.h"

#define OLDEST_GLIBC "2.28"
#define GLIBC_WITH_P_ALIGN "2.35"

static void check_page_size(struct hp_checklist *list, const struct hp_host *host)
{
	struct hp_size_text base = hp_format_size(host->base_page_size);
	const char *size = host->base_page_size ? base.text : "unknown";

	if (host->has_pool || host->thp.page_size == HP_HUGE_SIZE) {
		hp_checklist_ok(list, "page-size", "the base page is %s, and 2 MiB pages exist",
				size);
		return;
	}
	hp_checklist_nok(list, "page-size", "the base page is %s, and there are no 2 MiB pages",
			 size);
	hp_checklist_fix(
		list,
		"boot a kernel with CONFIG_HUGETLBFS, or with 4 KiB pages and CONFIG_TRANSPARENT_HUGEPAGE");
	hp_checklist_why(list, "every backend needs pages of exactly 2 MiB");
}

static void check_glibc(struct hp_checklist *list, const char *version)
{
	if (strverscmp(version, GLIBC_WITH_P_ALIGN) >= 0) {
		hp_checklist_ok(list, "glibc", "%s", version);
	} else if (strverscmp(version, OLDEST_GLIBC) >= 0) {
		hp_checklist_ok(list, "glibc",
				"%s; 'hugepageedit --align' takes effect from " GLIBC_WITH_P_ALIGN
				" on",
				version);
	} else {
		hp_checklist_nok(list, "glibc", "%s",
				 *version ? version : "not the C library here");
		hp_checklist_fix(list,
				 "use a system or container with glibc " OLDEST_GLIBC " or later");
		hp_checklist_why(list, "the runtime relies on that loader's behaviour");
	}
}

static void check_thp(struct hp_checklist *list, const struct hp_host *host,
		      const struct hp_settings *settings)
{
	bool is_wanted = hp_settings_use(settings, HP_THP) || hp_settings_use(settings, HP_SHM) ||
			 hp_settings_use(settings, HP_COPY);
	bool exists = host->thp.page_size == HP_HUGE_SIZE;

	if (exists && strcmp(host->thp.enabled, "never") != 0) {
		hp_checklist_ok(list, "thp", "transparent huge pages are on (%s)",
				host->thp.enabled);
	} else if (!is_wanted) {
		hp_checklist_ok(list, "thp",
				"no transparent huge pages, and HUGEPAGE_BACKEND asks for none");
	} else if (exists) {
		hp_checklist_nok(list, "thp", "%s", hp_reason_text(HP_THP_OFF));
		hp_checklist_fix(list, "echo madvise | sudo tee %s", host->thp.file);
		hp_checklist_why(list, "every backend but the pool needs them");
	} else if (host->has_pool && hp_settings_use(settings, HP_POOL)) {
		hp_checklist_ok(list, "thp",
				"no transparent huge pages of 2 MiB; the pool serves alone");
	} else {
		hp_checklist_nok(list, "thp", "this kernel has no transparent huge pages of 2 MiB");
		hp_checklist_fix(list, host->has_pool ?
					       "export HUGEPAGE_BACKEND=pool" :
					       "boot a kernel with CONFIG_TRANSPARENT_HUGEPAGE");
		hp_checklist_why(list, "every backend but the pool needs them");
	}
}

void hp_check_system(struct hp_check *check)
{
	check_page_size(&check->list, check->host);
	if (hp_sysroot_is_live(check->host->root))
		check_glibc(&check->list, check->host->glibc);
	check_thp(&check->list, check->host, &check->settings);
	/* Never a finding, since a user cannot fix it. */
	if (hp_sysroot_is_live(check->host->root))
		hp_checklist_ok(&check->list, "tlb-reach", "%s", tlb_reach_probe().text);
}
