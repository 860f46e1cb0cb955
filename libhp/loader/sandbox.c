#include "libhp/loader/sandbox.h"

#include "libhp/base/proc.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"

#include <stdatomic.h>
#include <sys/prctl.h>

/* A musl system may lack the kernel's headers. */
#define SECCOMP_MODE_STRICT 1
#define SECCOMP_SET_MODE_FILTER 1

/* Lines of the thread's status; 0 for one that the kernel does not have. */
struct filters {
	long mode, count, no_new_privs;
};

static struct filters at_start;
static bool has_started;
static atomic_int nr_seen_filters;

static bool note_line(char *line, void *context)
{
	struct filters *filters = context;

	hp_proc_parse_field(line, "NoNewPrivs:", &filters->no_new_privs);
	hp_proc_parse_field(line, "Seccomp:", &filters->mode);
	return !hp_proc_parse_field(line, "Seccomp_filters:", &filters->count);
}

static bool read_filters(struct filters *filters)
{
	int fd = hp_sys(openat, AT_FDCWD, HP_SELF "/status", O_RDONLY | O_CLOEXEC);
	char room[256];
	int err = fd < 0 ? fd : hp_proc_lines_in(fd, room, sizeof(room), note_line, filters);

	hp_sys_close(fd);
	return !err;
}

void hp_sandbox_note_start(bool is_active)
{
	if (is_active)
		read_filters(&at_start);
	has_started = true;
}

/* Libraries ask what the kernel can do by making these calls with no filter, or with bad flags. */
bool hp_sandbox_adds_filter(long number, unsigned long a, unsigned long b, unsigned long c)
{
	if (number == SYS_seccomp)
		return (int)a == SECCOMP_SET_MODE_FILTER ? c : !(int)a && !(int)b;
	return number == SYS_prctl && (int)a == PR_SET_SECCOMP && (b == SECCOMP_MODE_STRICT || c);
}

void hp_sandbox_note_filter(bool is_coming)
{
	nr_seen_filters += is_coming ? 1 : -1;
}

bool hp_sandbox_has_seen_filter(void)
{
	return nr_seen_filters;
}

bool hp_sandbox_is_unchanged(void)
{
	struct filters now = { 0 };

	if (!has_started)
		return true;
	if (nr_seen_filters || !read_filters(&now))
		return false;
	if (!now.mode || now.count)
		return !now.mode || now.count == at_start.count;
	/*
	 * Before Linux 5.9 there is no count. But a program without privileges must set
	 * no_new_privs before it adds a filter, so a change in that is a sign of one.
	 */
	return now.mode == at_start.mode && now.no_new_privs == at_start.no_new_privs;
}
