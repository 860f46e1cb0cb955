#include "hugepagectl/attach/remote/filter.h"

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <string.h>

#include "hugepagectl/util/cli.h"
#include "libhp/base/sys.h"

#define GET_FILTER 0x420c /* PTRACE_SECCOMP_GET_FILTER */
#define ACTION_MASK 0xffff0000U
#define ACTION_LOG 0x7ffc0000U
#define MAX_DEPTH 64 /* of the process tree */

/* Classic BPF. The kernel has checked the program: it jumps only forward, and ends in a return. */
struct machine {
	uint32_t a, x, memory[BPF_MEMWORDS];
	const struct seccomp_data *data;
};

static uint32_t load(const struct machine *machine, const struct sock_filter *step)
{
	uint32_t word = step->k;

	if (BPF_MODE(step->code) == BPF_ABS)
		memcpy(&word, (const char *)machine->data + step->k, sizeof(word));
	else if (BPF_MODE(step->code) == BPF_MEM)
		word = machine->memory[step->k];
	else if (BPF_MODE(step->code) == BPF_LEN)
		word = sizeof(*machine->data);
	return word;
}

static uint32_t calculate(unsigned int operation, uint32_t a, uint32_t b)
{
	switch (operation) {
	case BPF_ADD:
		return a + b;
	case BPF_SUB:
		return a - b;
	case BPF_MUL:
		return a * b;
	case BPF_DIV:
		return b ? a / b : 0;
	case BPF_OR:
		return a | b;
	case BPF_AND:
		return a & b;
	case BPF_XOR:
		return a ^ b;
	case BPF_LSH:
		return a << b % 32;
	case BPF_RSH:
		return a >> b % 32;
	default:
		return -a;
	}
}

static uint32_t distance(const struct sock_filter *step, uint32_t a, uint32_t b)
{
	switch (BPF_OP(step->code)) {
	case BPF_JEQ:
		return a == b ? step->jt : step->jf;
	case BPF_JGT:
		return a > b ? step->jt : step->jf;
	case BPF_JGE:
		return a >= b ? step->jt : step->jf;
	case BPF_JSET:
		return a & b ? step->jt : step->jf;
	default:
		return step->k;
	}
}

static uint32_t run(const struct sock_fprog *program, const struct seccomp_data *data)
{
	struct machine machine = { .data = data };

	for (size_t at = 0; at < program->len; at++) {
		const struct sock_filter *step = &program->filter[at];
		uint32_t operand = BPF_SRC(step->code) == BPF_X ? machine.x : step->k;
		unsigned int class = BPF_CLASS(step->code);

		if (class == BPF_RET)
			return BPF_RVAL(step->code) == BPF_A ? machine.a : step->k;
		if (step->code == (BPF_ALU | BPF_DIV | BPF_X) && !operand)
			break;
		if (class == BPF_LD || class == BPF_LDX)
			*(class == BPF_LD ? &machine.a : &machine.x) = load(&machine, step);
		else if (class == BPF_ST || class == BPF_STX)
			machine.memory[step->k] = class == BPF_ST ? machine.a : machine.x;
		else if (class == BPF_ALU)
			machine.a = calculate(BPF_OP(step->code), machine.a, operand);
		else if (class == BPF_JMP)
			at += distance(step, machine.a, operand);
		else if (BPF_MISCOP(step->code) == BPF_TAX)
			machine.x = machine.a;
		else
			machine.a = machine.x;
	}
	return SECCOMP_RET_KILL;
}

static long count_filters(pid_t pid)
{
	struct proc_status status;

	proc_status_read(pid, pid, &status);
	return proc_status_number(&status, "Seccomp_filters");
}

static bool descends_from(pid_t pid, pid_t ancestor)
{
	for (int i = 0; pid > 0 && pid != ancestor && i < MAX_DEPTH; i++)
		pid = process_parent(pid);
	return pid == ancestor;
}

/*
 * Filters are inherited and never removed. So two processes that have as many as a common ancestor
 * have the same ones. A command that is started in a running container has no ancestor there, and
 * gets the filter that the container's first process got.
 */
static bool are_ours(pid_t pid, const struct proc_status *status)
{
	long count = proc_status_number(status, "Seccomp_filters");
	pid_t common = getpid();

	while (common > 0 && !descends_from(pid, common))
		common = process_parent(common);
	return count > 0 && count == count_filters(getpid()) &&
	       count == count_filters(common > 0 ? common : 1);
}

enum refusal filters_read(struct filters *filters, pid_t pid, pid_t tid,
			  const struct proc_status *status)
{
	long mode = proc_status_number(status, "Seccomp"), len;

	*filters = (struct filters){ 0 };
	if (mode < 0)
		return REFUSAL_FILTER_UNKNOWN;
	if (mode != SECCOMP_MODE_FILTER)
		return mode > 0 ? REFUSAL_FILTER_FORBIDS : REFUSAL_NONE;
	while ((len = hp_sys(ptrace, GET_FILTER, tid, filters->count)) > 0) {
		struct sock_filter *steps = cli_must(calloc(len, sizeof(*steps)));

		/* If this fails, the steps stay zeros, and that program allows nothing. */
		hp_sys(ptrace, GET_FILTER, tid, filters->count, steps);
		*cli_append(filters->items, filters->count) = (struct sock_fprog){ len, steps };
	}
	if (len == -ENOENT && filters->count)
		return REFUSAL_NONE;
	filters->are_ours = are_ours(pid, status);
	return filters->are_ours ? REFUSAL_NONE : REFUSAL_FILTER_UNKNOWN;
}

void filters_free(struct filters *filters)
{
	for (size_t i = 0; i < filters->count; i++)
		free(filters->items[i].filter);
	free(filters->items);
	*filters = (struct filters){ 0 };
}

/*
 * We make the call first, with arguments that make it fail. A filter that kills then ends us, and
 * not the other process. No program could handle a signal without rt_sigreturn.
 */
static bool works_for_us(long number)
{
	long result = number == SYS_rt_sigreturn ? 0 : hp_syscall6(number, -1, 0, 0, 0, 0, 0);

	return result != -EPERM && result != -ENOSYS;
}

bool filters_allow(const struct filters *filters, long number, const long args[6], uintptr_t after)
{
	struct seccomp_data data = {
		(int)number, HP_BY_ARCH(AUDIT_ARCH_X86_64, AUDIT_ARCH_AARCH64), after, { 0 }
	};

	memcpy(data.args, args, sizeof(data.args));
	for (size_t i = 0; i < filters->count; i++) {
		uint32_t action = run(&filters->items[i], &data) & ACTION_MASK;

		if (action != SECCOMP_RET_ALLOW && action != ACTION_LOG)
			return false;
	}
	return !filters->are_ours || works_for_us(number);
}
