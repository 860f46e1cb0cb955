#include <gnu/libc-version.h>
#include <string.h>

#include "hugepagectl/check/items/checks.h"
#include "libhp/elf/alignment.h"
#include "libhp/format/format.h"

static void check_page_size(struct hp_check *check)
{
	const struct hp_host *host = check->host;
	const char *base = cli_format(
		"the base page is %s",
		host->base_page_size ? hp_format_size(host->base_page_size).text : "unknown");

	if (host->has_pool || host->thp.page_size == HP_HUGE_SIZE)
		hp_check_ok(check, "page-size", "%s, and 2 MiB pages exist", base);
	else
		hp_check_add(
			check, "page-size", cli_format("%s, and there are no 2 MiB pages", base),
			"boot a kernel with CONFIG_HUGETLBFS, or with 4 KiB pages and CONFIG_TRANSPARENT_HUGEPAGE",
			"every backend needs pages of exactly 2 MiB");
}

static void check_glibc(struct hp_check *check)
{
	const char *version = gnu_get_libc_version();

	if (strverscmp(version, "2.28") < 0)
		hp_check_add(check, "glibc", version,
			     "use a system or container with glibc 2.28 or later",
			     "the runtime relies on that loader's behaviour");
	else
		hp_check_ok(check, "glibc", "%s%s", version,
			    hp_glibc_honours_p_align() ?
				    "" :
				    "; 'hugepageedit --align' takes effect from 2.35 on");
}

static void check_thp(struct hp_check *check)
{
	const struct hp_settings *settings = &check->settings;
	const struct hp_host *host = check->host;
	const char *why = "every backend but the pool needs them";
	bool exists = host->thp.page_size == HP_HUGE_SIZE;

	if (exists && strcmp(host->thp.enabled, "never") != 0) {
		hp_check_ok(check, "thp", "transparent huge pages are on (%s)", host->thp.enabled);
	} else if (settings->nr_backends == hp_settings_use(settings, HP_POOL)) {
		hp_check_ok(check, "thp",
			    "no transparent huge pages, and HUGEPAGE_BACKEND asks for none");
	} else if (exists) {
		check->fixes[HP_THP_OFF] = cli_format(
			"echo madvise | sudo tee " HP_THP_SYSFS "%s/enabled",
			strcmp(hp_host_choice(host, "/hugepages-2048kB/enabled"), "never") ?
				"" :
				"/hugepages-2048kB");
		hp_check_add(check, "thp", hp_reason_text(HP_THP_OFF), check->fixes[HP_THP_OFF],
			     why);
	} else if (host->has_pool && hp_settings_use(settings, HP_POOL)) {
		hp_check_ok(check, "thp",
			    "no transparent huge pages of 2 MiB; the pool serves alone");
	} else {
		hp_check_add(check, "thp", "this kernel has no transparent huge pages of 2 MiB",
			     host->has_pool ? "export HUGEPAGE_BACKEND=pool" :
					      "boot a kernel with CONFIG_TRANSPARENT_HUGEPAGE",
			     why);
	}
}

void hp_check_system(struct hp_check *check)
{
	check_page_size(check);
	if (check->is_live)
		check_glibc(check);
	check_thp(check);
	/* Never a finding, since a user cannot fix it. */
	if (check->is_live) {
		check->reach = tlb_reach_probe();
		hp_check_ok(check, "tlb-reach", "%s", check->reach.text);
	}
}
