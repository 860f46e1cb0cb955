#include "hugepagectl/attach/common/request.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "hugepagectl/proc/process_tree.h"
#include "hugepagectl/spawn/child.h"
#include "hugepagectl/util/cli.h"
#include "libhp/format/format.h"

#define DEFAULT_MAX_PAUSE_MS 10

struct change *changes_add(struct changes *changes, const char *path)
{
	struct change *change;

	changes->count += changes->count < MAX_CHANGES;
	change = &changes->items[changes->count - 1];
	*change = (struct change){ .outcome.backend = HP_SMALL };
	snprintf(change->path, sizeof(change->path), "%s", path);
	return change;
}

static void run_worker(const struct change_request *request, pid_t pid, struct changes *changes)
{
	long max_pause_ms = request->max_pause_ms ? request->max_pause_ms : DEFAULT_MAX_PAUSE_MS;
	pid_t parent = getpid();
	struct child worker = { 0 };
	enum refusal refusal;

	memset(changes, 0, offsetof(struct changes, items));
	changes->refusal = REFUSAL_CRASHED;
	fflush(NULL);
	worker.pid = fork();
	if (worker.pid > 0)
		child_wait(&worker);
	if (worker.pid)
		return;
	refusal = remote_open(&changes->remote, pid);
	changes->remote.parent = parent;
	changes->remote.max_pause = (double)max_pause_ms / 1000;
	changes->refusal = refusal ? refusal : request->change(changes, request);
	_exit(0);
}

/* Adds a row to @table, and the same to the JSON array @files. */
static void add_change(struct change_request *request, const struct change *change,
		       struct table *table, json_t *files)
{
	const struct hp_remap_outcome *outcome = &change->outcome;
	json_t *file = cli_must(request->describe(change)), *words = cli_must(json_array());
	char name[2 * PATH_MAX], *end = stpcpy(name, change->path);

	for (hp_reasons rest = outcome->reasons; rest; rest &= rest - 1) {
		const char *word = hp_reason_name(__builtin_ctzll(rest));

		json_array_append_new(words, json_string(word));
		end += sprintf(end, "%s%s%s", rest == outcome->reasons ? " (" : "", word,
			       rest & (rest - 1) ? ", " : ")");
	}
	json_object_set_new(file, "reasons", words);
	json_array_append_new(files, file);
	if (table)
		request->add_row(table, name, change);
	request->huge_bytes += outcome->huge_bytes;
	request->returned_bytes += change->returned_bytes;
	request->reasons |= outcome->reasons;
	request->has_success |=
		outcome->huge_bytes && (outcome->backend != HP_SMALL || !outcome->reasons);
}

/* Prints the table of one process, unless JSON is wanted, and returns the JSON. */
static json_t *report(struct change_request *request, pid_t pid, const char *command,
		      const struct changes *changes)
{
	const struct remote *remote = &changes->remote;
	bool prints = !request->json && changes->count && changes->refusal != REFUSAL_CRASHED &&
		      (!changes->refusal || remote->nr_pauses > 1);
	struct table table = { .alignment = "rrlll", .indent = 2 };
	json_t *files = cli_must(json_array());

	if (prints) {
		printf("%d %s", pid, cli_name(command));
		if (remote->nr_pauses)
			printf(": paused %zu time%s, for at most %.1f ms", remote->nr_pauses,
			       cli_plural(remote->nr_pauses), remote->longest_pause * 1000);
		putchar('\n');
		table_row(&table, NULL, "%s", request->heading);
	}
	for (size_t i = 0; i < changes->count; i++)
		add_change(request, &changes->items[i], prints ? &table : NULL, files);
	table_print(&table, stdout);
	request->freed_bytes += changes->freed_bytes;
	return json_pack("{si so ss? sI sf so}", "pid", pid, "command", hp_json_name(command),
			 "refusal", changes->refusal ? refusal_name(changes->refusal) : NULL,
			 "pauses", (json_int_t)remote->nr_pauses, "longest_pause_seconds",
			 remote->longest_pause, "files", files);
}

/* Whether it was refused. A descendant that has ended meanwhile is left out. */
static bool change_process(struct change_request *request, pid_t pid, bool is_descendant,
			   struct changes *changes, json_t *processes)
{
	const char *call = changes->remote.forbidden_call;
	char command[64];

	process_command(pid, command, sizeof(command));
	run_worker(request, pid, changes);
	if (is_descendant && changes->refusal == REFUSAL_GONE)
		return false;
	json_array_append_new(processes, report(request, pid, command, changes));
	fflush(stdout);
	if (changes->refusal == REFUSAL_FILTER_FORBIDS && *call)
		cli_warn("cannot change process %d: %s (the call is %s)", pid,
			 refusal_text(changes->refusal), call);
	else if (changes->refusal)
		cli_warn("cannot change process %d: %s", pid, refusal_text(changes->refusal));
	return changes->refusal;
}

int change_run(struct change_request *request, const char *command, char **operands)
{
	struct changes *changes;
	json_t *processes;
	pid_t pid, *pids;
	bool is_refused;
	size_t count;

	if (!operands[0] || operands[1])
		return cli_error("%s needs one PID; try 'hugepagectl %s --help'", command, command);
	if (!process_parse_pid(operands[0], &pid))
		return EXIT_ERROR;
	changes = mmap(NULL, sizeof(*changes), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
		       -1, 0);
	changes = cli_must(changes == MAP_FAILED ? NULL : changes);
	processes = cli_must(json_array());
	/* If SIGCHLD were ignored, the worker would get no signal when a thread stops. */
	signal(SIGCHLD, SIG_DFL);
	count = hp_process_tree(pid, &pids);
	is_refused = pid != getpid() && change_process(request, pid, false, changes, processes);
	for (size_t i = 1; request->with_descendants && i < count; i++)
		if (pids[i] != getpid())
			request->has_refused_descendant |=
				change_process(request, pids[i], true, changes, processes);
	if (request->json)
		cli_print_json(stdout, json_pack("{sO}", "processes", processes));
	json_decref(processes);
	free(pids);
	munmap(changes, sizeof(*changes));
	return is_refused ? EXIT_ERROR : 0;
}
