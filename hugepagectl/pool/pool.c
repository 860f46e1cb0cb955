#include "hugepagectl/pool/pool.h"

#include <string.h>

#include "libhp/base/sys.h"

bool pool_step(struct pool_request *request, const char *command)
{
	json_array_append_new(request->steps, json_string(command));
	return !request->dry_run;
}

void pool_print_steps(const struct pool_request *request)
{
	puts(json_array_size(request->steps) ? "# The steps, as root:" :
					       "# There is nothing to do.");
	for (size_t i = 0; i < json_array_size(request->steps); i++)
		cli_print_command(stdout, json_string_value(json_array_get(request->steps, i)));
}

bool pool_is_mounted(const struct hp_host *host, const char *directory)
{
	const struct hp_mount *mount = hp_mounts_find(&host->mounts, directory);

	return hp_mount_judge(mount).backend == HP_POOL && !strcmp(mount->path, directory);
}

struct hp_pool pool_read(const char *sysfs)
{
	struct hp_pool pool;

	hp_pool_read(sysfs, &pool);
	return pool;
}

int pool_resize(const char *sysfs, long nr_pages)
{
	int fd = hp_sys_open(AT_FDCWD, cli_format("%s/nr_hugepages", sysfs), O_WRONLY);
	int err = fd < 0 ? fd : dprintf(fd, "%ld\n", nr_pages) < 0 ? -errno : 0;

	hp_sys_close(fd);
	return err;
}
