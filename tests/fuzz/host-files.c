/*
 * A saved /proc and /sys tree. The input is the contents of the files below, in their order and
 * separated by form feeds; each is then read as `check`, `dump` and `pool` read it.
 */
#include <assert.h>
#include <ftw.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hugepagectl/check/dump/dump.h"
#include "hugepagectl/check/items/checks.h"
#include "hugepagectl/host/record.h"
#include "libhp/base/span.h"
#include "libhp/memory/thp.h"

#define NODE "/sys/devices/system/node/node"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *const files[] = {
	"/proc/self/mountinfo",
	"/proc/self/cgroup",
	"/proc/self/status",
	"/proc/self/smaps",
	"/proc/meminfo",
	HP_RECORD_FILE,
	HP_THP_SYSFS "/enabled",
	HP_THP_SYSFS "/hpage_pmd_size",
	HP_POOL_SYSFS "/nr_hugepages",
	HP_POOL_SYSFS "/free_hugepages",
	HP_POOL_SYSFS "/surplus_hugepages",
	NODE "0/hugepages/hugepages-2048kB/nr_hugepages",
	NODE "1/hugepages/hugepages-2048kB/nr_hugepages",
	"/cg/a/hugetlb.2MB.max",
	"/cg/a/hugetlb.2MB.current",
	"/cg/hugetlb.2MB.limit_in_bytes",
};

static char root[] = "/tmp/hp-fuzz-XXXXXX";

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status, (void)type, (void)place;
	return remove(path);
}

static void remove_tree(void)
{
	nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static FILE *create(const char *file)
{
	char path[256];

	snprintf(path, sizeof(path), "%s%s", root, file);
	for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(path, 0700);
		*slash = '/';
	}
	return fopen(path, "w");
}

/* Rewrites in place: truncating to nothing first makes some filesystems flush at each close. */
static void write_tree(const uint8_t *data, size_t size)
{
	static FILE *streams[HP_ARRAY_SIZE(files)];

	if (!streams[0] && (!mkdtemp(root) || atexit(remove_tree)))
		abort();
	for (size_t i = 0; i < HP_ARRAY_SIZE(files); i++) {
		const uint8_t *end = memchr(data, '\f', size);
		size_t len = end ? (size_t)(end - data) : size;

		if (!streams[i])
			streams[i] = create(files[i]);
		if (!streams[i] || pwrite(fileno(streams[i]), data, len, 0) < 0 ||
		    ftruncate(fileno(streams[i]), (off_t)len))
			abort();
		data += len + !!end;
		size -= len + !!end;
	}
}

static void inspect(struct inspection *inspection)
{
	const struct hp_host *host = &inspection->host;
	struct hp_check check = { host, &inspection->rules, inspection->envp, .as_json = true };
	json_t *dump = hp_dump_make(inspection, inspection->envp);
	struct hp_record record;

	if (hp_check_all(&check, NULL) || !json_array_size(check.items) || hp_dump_validate(dump))
		abort();
	if (!hp_record_read(host, &record))
		assert(record.nr_pages >= 0 &&
		       record.nr_pages + record.nr_others == host->pool.nr_pages);
	json_decref(check.items);
	json_decref(dump);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct inspection inspection = { .envp = (char *[]){ NULL } };

	write_tree(data, size);
	if (hp_host_read(root, &inspection.host))
		abort();
	inspect(&inspection);
	cli_forget();
	return 0;
}
