/* hugepagectl pool: reads the command line, the host and the record, and starts the action. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "hugepagectl/pool/change.h"
#include "hugepagectl/pool/request.h"
#include "hugepagectl/pool/show.h"
#include "hugepagectl/spawn/launch.h"
#include "hugepagectl/util/cli.h"
#include "hugepagectl/util/commands.h"
#include "libhp/cache/cache.h"

static const char help[] =
	"Usage:\n"
	" hugepagectl pool show [options]\n"
	" hugepagectl pool reserve [options] SIZE\n"
	" hugepagectl pool reserve [options] --for FILE [--for FILE...]\n"
	" hugepagectl pool reserve [options] -- COMMAND [ARGUMENT...]\n"
	" hugepagectl pool release [options]\n\n"
	"show     the pools by size and NUMA node, the cgroup's limit and the mounts\n"
	"reserve  add 2 MiB pages to the pool, and mount a cache that every user can use.\n"
	"         The amount is the total of all calls, so it is safe to repeat. COMMAND\n"
	"         is run once, to learn what it loads\n"
	"release  give back what reserve took, and nothing else\n\n"
	"Options:\n"
	"     --json            print JSON\n"
	"     --dry-run         reserve, release: print the steps and change nothing\n"
	"     --sysroot DIR     show, --dry-run: read a saved /proc and /sys\n"
	" -h, --help            show this help\n\n"
	"Options of reserve:\n"
	"     --mount DIR       the cache (default: $HUGETLB_PATH, or " HP_CACHE_MOUNT ")\n"
	"     --for FILE        as much as 'hugepagectl plan FILE' counts\n"
	"     --fit             add more, if other jobs have taken the reserved pages\n"
	"     --processes N     for N processes at once (default: 1)\n" LAUNCH_HELP "\n"
	"Exit status: 0 fine, 1 the kernel gave too few pages, the job does not fit, or\n"
	"pages are still in use, 2 an error.\n";

static int read_record(const struct hp_host *host, struct hp_record *record)
{
	int err = hp_record_read(host, record);

	if (err == -EBADMSG)
		return cli_error(
			"%s" HP_RECORD_FILE
			" is damaged or from a newer release; remove it to forget what was reserved",
			host->root);
	return err ? cli_error("%s" HP_RECORD_FILE ": %s", host->root, strerror(-err)) : 0;
}

static int act(const struct pool_request *request)
{
	struct hp_record record;
	struct hp_host host;
	int status = EXIT_FINE;

	if (hp_host_open(request->sysroot, &host))
		return EXIT_ERROR;
	if (read_record(&host, &record))
		status = EXIT_ERROR;
	else if (request->action == POOL_RESERVE)
		status = pool_reserve(request, &host, &record);
	else if (request->action == POOL_RELEASE)
		status = pool_release(request, &host, &record);
	else
		pool_show(&host, &record, request->as_json);
	hp_host_free(&host);
	return status;
}

/* The lock comes before reading the host, which another reserve or release may be changing. */
static int act_with_lock(const struct pool_request *request)
{
	int lock = hp_record_lock(), status;

	if (lock < 0)
		return cli_error("cannot keep a record in " HP_RECORD_DIRECTORY
				 ": %s; see the steps with --dry-run",
				 strerror(-lock));
	status = act(request);
	close(lock);
	return status;
}

int cmd_pool(int argc, char **argv)
{
	struct pool_request request;
	int status;

	if (pool_request_parse(argc, argv, &request))
		return EXIT_ERROR;
	if (request.help) {
		fputs(help, stdout);
		return EXIT_FINE;
	}
	status = pool_request_changes_host(&request) ? act_with_lock(&request) : act(&request);
	plan_free(&request.plan);
	return status;
}
