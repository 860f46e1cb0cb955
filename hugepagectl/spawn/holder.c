#include "hugepagectl/spawn/holder.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "hugepagectl/proc/process_tree.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/listing.h"
#include "libhp/base/proc.h"
#include "libhp/base/string.h"
#include "libhp/base/sys.h"
#include "libhp/cache/job.h"
#include "libhp/cache/room.h"
#include "libhp/memory/shm.h"

#define NAME "libhp-holder"
#define SWEEP_MS 5000 /* between two looks for idle images */
#define POLL_MS 100
/* Places take time to make, and a job fills few in its first POLL_MS. The others come then. */
#define NR_FIRST_PLACES 16
#define STACK_SIZE 65536
/* Any directory does, since the mount is seen only in a namespace that ends at once. */
#define MOUNT_POINT "/proc"

/* The holder's descriptors below HP_INDEX_FD. */
enum {
	ANSWER_FD,
	SPARE_FD,
	LEADER_FD
};

/* Like fork(), but the child sends no SIGCHLD, and only a wait with __WCLONE sees it. */
static pid_t fork_unseen(unsigned long flags)
{
	return hp_sys(clone, flags);
}

static void reap_unseen(pid_t child)
{
	if (child > 0)
		TEMP_FAILURE_RETRY(waitpid(child, NULL, __WCLONE));
}

static void change_name(char *const *argv)
{
	size_t len;

	prctl(PR_SET_NAME, NAME);
	if (!argv)
		return;
	while (argv[1])
		argv++;
	len = strchr(*argv, '\0') - program_invocation_name;
	memset(program_invocation_name, 0, len);
	snprintf(program_invocation_name, len, NAME);
}

/* Afterwards, the next descriptor is HP_INDEX_FD. */
static void leave_job(int answer, pid_t leader)
{
	struct hp_listing listing;
	const char *name;
	sigset_t signals;

	sigfillset(&signals);
	sigdelset(&signals, SIGTERM);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	setsid();
	hp_sys(chdir, "/");
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	for (int fd = ANSWER_FD; fd < HP_INDEX_FD; fd++)
		dup2(answer, fd);
	dup2(process_state_open(leader), LEADER_FD);
	hp_listing_open(&listing, AT_FDCWD, "/proc/self/fd");
	while ((name = hp_listing_next(&listing))) {
		int fd = (int)strtol(name, NULL, 10);

		if (fd >= HP_INDEX_FD && fd != listing.fd)
			close(fd);
	}
	close(listing.fd);
}

static bool write_own(const char *name, const char *text)
{
	int fd = hp_proc_open(getpid(), name, O_WRONLY);
	bool is_written = write(fd, text, strlen(text)) > 0;

	hp_sys_close(fd);
	return is_written;
}

/*
 * Opens a directory on a new tmpfs, as the next descriptor. A child mounts it, so that its
 * namespaces end with it and keep no other mount busy. The descriptor keeps the tmpfs alive.
 */
static bool open_huge_directory(void)
{
	const char *users = cli_format("%u %u 1", geteuid(), geteuid());
	const char *groups = cli_format("%u %u 1", getegid(), getegid());
	pid_t child = fork_unseen(CLONE_FILES);

	if (child == 0) {
		if (!unshare(CLONE_NEWUSER | CLONE_NEWNS) && write_own("setgroups", "deny") &&
		    write_own("uid_map", users) && write_own("gid_map", groups) &&
		    !mount("libhp", MOUNT_POINT, "tmpfs", MS_NOSUID | MS_NODEV,
			   "huge=always,mode=700")) {
			umask(0);
			mkdir(MOUNT_POINT "/" HP_JOB_CACHE, S_IRWXU);
			open(MOUNT_POINT "/" HP_JOB_CACHE, O_RDONLY | O_DIRECTORY);
		}
		_exit(0);
	}
	reap_unseen(child);
	return fcntl(HP_INDEX_FD + 1, F_GETFD) >= 0;
}

static void make_places(int count)
{
	while (count-- && hp_sys(memfd_create, HP_JOB_CACHE, 0) >= 0)
		continue;
}

static bool make_files(const struct hp_job *job)
{
	char name[96];

	hp_strbuf_printf(&HP_STRBUF(name), HP_JOB_INDEX HP_JOB_FORMAT(job));
	if (hp_sys(memfd_create, name, 0) != HP_INDEX_FD || fchmod(HP_INDEX_FD, 0600))
		return false;
	if (job->has_mount)
		return open_huge_directory();
	make_places(NR_FIRST_PLACES);
	return true;
}

static void drop_idle_images(const struct hp_job *job)
{
	enum hp_reason reason;
	struct hp_store store = hp_job_open(job, &reason);

	hp_room_drop_idle(store);
	hp_store_close(store);
}

/* Waits for at most @ms. Without a @pidfd, which needs Linux 5.3, it has to poll. */
static bool job_ends_within(int pidfd, int ms)
{
	struct pollfd leader = { pidfd, POLLIN, 0 };

	for (int step = pidfd < 0 ? POLL_MS : ms; ms > 0; ms -= step)
		if (poll(&leader, 1, step) > 0 || process_state_read(LEADER_FD) == PROCESS_ENDED)
			return true;
	return false;
}

/* Writes its PID to ANSWER_FD when the cache is ready, or 0 if there will be none. */
static _Noreturn void hold(struct hp_job *job)
{
	int pidfd;

	job->holder = getpid();
	if (!make_files(job))
		job->holder = 0;
	if (write(ANSWER_FD, &job->holder, sizeof(job->holder)) < 0 || !job->holder)
		_exit(0);
	/* The first three numbers stay taken, so that later places get the right ones. */
	dup2(LEADER_FD, ANSWER_FD);
	close(SPARE_FD);
	pidfd = hp_sys(pidfd_open, job->leader, 0);
	if (pidfd < 0)
		dup2(LEADER_FD, SPARE_FD);
	if (job_ends_within(pidfd, POLL_MS))
		_exit(0);
	make_places(job->has_mount ? 0 : HP_NR_PLACES - NR_FIRST_PLACES);
	while (!job_ends_within(pidfd, SWEEP_MS) &&
	       !(job->leader == 1 && process_tree_awaits_last(job->leader)))
		drop_idle_images(job);
	_exit(0);
}

/* After `unshare --pid`, our first child would be the init of the job's children. */
static bool shares_pids_with_children(void)
{
	struct stat own, theirs;

	return proc_has_our_pids() && !stat("/proc/self/ns/pid", &own) &&
	       !stat("/proc/self/ns/pid_for_children", &theirs) && own.st_ino == theirs.st_ino;
}

struct start {
	struct hp_job job;
	int answer;
	char *const *argv;
	void (*clean_up)(const char *path); /* if it is no holder, but waits to do this */
	const char *path;
};

/* The pipe loses its reader when the leader ends, however that happens. */
static _Noreturn void serve(struct start *start)
{
	change_name(start->argv);
	leave_job(start->answer, start->job.leader);
	if (!start->clean_up)
		hold(&start->job);
	if (write(ANSWER_FD, &(int){ 0 }, sizeof(int)) > 0)
		TEMP_FAILURE_RETRY(poll(&(struct pollfd){ .fd = ANSWER_FD }, 1, -1));
	start->clean_up(start->path);
	_exit(0);
}

/* As a child of `run`, this shares its memory, which saves a copy. Its own child is an orphan. */
static __attribute__((no_sanitize_address)) int fork_holder(void *context)
{
	if (hp_sys(clone, 0) == 0)
		serve(context);
	return 0;
}

/* Returns the child that this has made. */
static pid_t spawn(struct start *start)
{
	static _Alignas(16) char stack[STACK_SIZE];
	pid_t child;

	if (start->job.leader != 1)
		return clone(fork_holder, stack + sizeof(stack), CLONE_VM | CLONE_VFORK, start);
	child = fork_unseen(0);
	if (child == 0)
		serve(start);
	return child;
}

static bool is_filtered(void)
{
	return hp_proc_field("/proc/self/status", "Seccomp:") > 0;
}

static struct hp_job start_process(struct start start)
{
	struct hp_job job = { getpid(), hp_sys_now_us(CLOCK_MONOTONIC),
			      .has_mount = !hp_shm_can_collapse() };
	int ends[2], is_subreaper = 0;
	pid_t child;

	if (!shares_pids_with_children() || pipe2(ends, O_CLOEXEC))
		return job;
	prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
	prctl(PR_SET_CHILD_SUBREAPER, 0);
	start.job = job;
	start.answer = ends[1];
	child = spawn(&start);
	close(ends[1]);
	/* A holder that could be started always answers, unless a seccomp filter kills it. */
	job.kills_for_memfd =
		TEMP_FAILURE_RETRY(read(ends[0], &job.holder, sizeof(job.holder))) <= 0 &&
		is_filtered();
	if (job.holder != child)
		reap_unseen(child);
	if (!start.clean_up)
		close(ends[0]);
	prctl(PR_SET_CHILD_SUBREAPER, is_subreaper);
	return job;
}

struct hp_job holder_start(char *const *argv)
{
	return start_process((struct start){ .argv = argv });
}

void holder_clean_up_later(char *const *argv, void (*clean_up)(const char *), const char *path)
{
	/* The end of PID 1 would kill that process too. */
	if (getpid() != 1)
		start_process((struct start){ .argv = argv, .clean_up = clean_up, .path = path });
}

static bool is_reachable(const struct hp_job *job)
{
	enum hp_reason reason = HP_NO_JOB_CACHE;

	if (job->holder)
		hp_store_close(hp_job_open(job, &reason));
	return !reason;
}

void holder_end(const struct hp_job *job)
{
	if (is_reachable(job) && !kill(job->holder, SIGKILL))
		reap_unseen(job->holder);
}

struct hp_job holder_join_or_start(char *const *argv)
{
	struct hp_job job = hp_job_read(environ);

	return is_reachable(&job) ? job : holder_start(argv);
}

/* Under a filter, it also tries memfd_create() for the job. */
bool holder_is_wanted(const struct hp_settings *settings)
{
	if (settings->vetoed)
		return false;
	return (hp_settings_use(settings, HP_SHM) && !hp_cache_is_wanted(settings, HP_SHM)) ||
	       is_filtered();
}

char *holder_variable(const struct hp_job *job)
{
	return cli_text(HP_JOB_VARIABLE "=" HP_JOB_FORMAT(job));
}

enum hp_reason holder_check_shm(void)
{
	struct hp_job job = hp_shm_can_collapse() ? (struct hp_job){ 0 } : holder_start(NULL);

	holder_end(&job);
	return hp_shm_check(job.holder);
}
