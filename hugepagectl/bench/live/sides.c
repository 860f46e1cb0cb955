#include "hugepagectl/bench/live/sides.h"

#include "hugepagectl/proc/process_tree.h"
#include "hugepagectl/proc/usage.h"
#include "hugepagectl/util/cli.h"
#include "libhp/base/sys.h"

#define MAX_TRIES_TO_RESTORE 10
#define MAX_FAILURES 5 /* in a row, before we tell of a refusal that can be temporary */
/* A member is idle if it uses less than this fraction of the average member's CPU time. */
#define IDLE_FRACTION 0.05
#define MIN_TURNS_TO_TELL 6 /* one of many connections may get no request in fewer */

static void free_member(struct member *member)
{
	free(member->pieces);
	waits_free(&member->waits);
}

static struct member *find_member(const struct sides *sides, pid_t pid)
{
	for (size_t i = 0; i < sides->nr_members; i++)
		if (sides->members[i].pid == pid)
			return &sides->members[i];
	return NULL;
}

/* A fork has the pieces of its parent, on the side that they had at that moment. */
static void add_tree(struct sides *sides, pid_t top)
{
	pid_t *pids;
	size_t count = hp_process_tree(top, &pids);

	for (const pid_t *pid = pids + sides->is_ours; pid < pids + count; pid++) {
		struct member member = { .pid = *pid };
		const struct member *parent;

		if (find_member(sides, *pid) || *pid == getpid() || *pid == getppid())
			continue;
		parent = find_member(sides, process_parent(*pid));
		for (size_t i = 0; parent && i < parent->nr_pieces; i++) {
			*cli_append(member.pieces, member.nr_pieces) = parent->pieces[i];
			member.pieces[i].side = SIDE_UNKNOWN;
		}
		*cli_append(sides->members, sides->nr_members) = member;
	}
	free(pids);
}

/* Only our own root adopts orphans. Elsewhere they leave the tree, but they stay members. */
static void update_members(struct sides *sides)
{
	size_t count = 0;

	for (size_t i = 0; i < sides->nr_members; i++)
		if (process_has_ended(sides->members[i].pid))
			free_member(&sides->members[i]);
		else
			sides->members[count++] = sides->members[i];
	sides->nr_members = count;
	if (!process_has_ended(sides->root))
		add_tree(sides, sides->root);
	for (size_t i = 0; i < count && !sides->is_ours; i++) {
		pid_t pid = sides->members[i].pid;

		if (pid != sides->root && !find_member(sides, process_parent(pid)))
			add_tree(sides, pid);
	}
}

static void tell_of(struct sides *sides, const struct member *member, enum refusal refusal)
{
	if (!(sides->refusals & 1U << refusal))
		cli_warn("%s process %d: %s",
			 member->is_left_out ? "leaving out" : "could not switch", member->pid,
			 refusal_text(refusal));
	sides->refusals |= 1U << refusal;
}

/* Whether the member is on the side now, or does not count. */
static bool switch_member(struct sides *sides, struct member *member)
{
	struct switching *switching = &sides->switching;
	enum refusal refusal;

	if (switching->side == SIDE_HUGE ? member->is_left_out :
					   member_is_on(member, switching->side))
		return true;
	switching->is_incomplete = false;
	refusal = member_switch(member, switching);
	member->nr_failures = refusal ? member->nr_failures + 1 : 0;
	if (refusal == REFUSAL_GONE || process_has_ended(member->pid))
		return true;
	if (refusal < REFUSAL_TRANSFER ? !refusal : member->nr_failures < MAX_FAILURES)
		return !refusal && !switching->is_incomplete;
	member->is_left_out = !member->has_switched && switching->side == SIDE_HUGE;
	tell_of(sides, member, refusal);
	return member->is_left_out;
}

static double load_of(const struct member *member)
{
	return member->nr_turns ? member->load_sum / member->nr_turns : 0;
}

static void read_usage(const struct sides *sides, struct side_usage *sum)
{
	*sum = (struct side_usage){ 0 };
	for (size_t i = 0; i < sides->nr_members; i++) {
		struct hp_usage usage;

		hp_usage_read(sides->members[i].pid, &usage);
		sum->code_bytes += usage.code_bytes;
		sum->huge_bytes += usage.huge_bytes;
		hp_usage_free(&usage);
	}
}

/* An idle member, such as a launcher, stays on the plain side, and is spared the pauses. */
static bool switch_all(struct sides *sides, enum side side)
{
	double idle_load = 0;
	bool is_done = true;

	sides->switching.side = side;
	update_members(sides);
	for (size_t i = 0; i < sides->nr_members; i++)
		idle_load +=
			IDLE_FRACTION * load_of(&sides->members[i]) / (double)sides->nr_members;
	for (struct member *each = sides->members; each < sides->members + sides->nr_members;
	     each++) {
		bool rests = side == SIDE_HUGE && each->nr_turns >= MIN_TURNS_TO_TELL &&
			     each->nr_pieces && load_of(each) < idle_load;

		each->is_astray = rests || !switch_member(sides, each);
		is_done &= rests || !each->is_astray;
	}
	return is_done;
}

void sides_switch(struct sides *sides, enum side side)
{
	struct side_usage *usage = &sides->usage[side];
	bool is_done = switch_all(sides, side);

	if (side == SIDE_HUGE)
		copies_sweep(&sides->switching.copies);
	/* Reading smaps is slow in a large process, so it is done only when there is new code. */
	if (!usage->code_bytes || usage->nr_segments != sides->switching.nr_segments)
		read_usage(sides, usage);
	usage->nr_segments = is_done ? sides->switching.nr_segments : SIZE_MAX;
}

/* The second switch finds the processes that were forked during the first. */
bool sides_restore(struct sides *sides)
{
	int nr_done = 0;

	for (int i = 0; i < MAX_TRIES_TO_RESTORE && nr_done < 2; i++)
		nr_done += switch_all(sides, SIDE_FOUND);
	if (!nr_done)
		cli_warn(
			"some code is not back as it was, which is safe; 'hugepagectl detach --tree %d' returns it to its files",
			sides->root);
	return nr_done;
}
