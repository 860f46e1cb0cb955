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

/*
 * Classic BPF, as far as seccomp has it. The kernel has checked the program, but a later kernel may
 * know more instructions. So one that we do not know counts as a refusal of the call.
 */
struct machine {
	uint32_t a, x, memory[BPF_MEMWORDS];
	const struct seccomp_data *data;
	size_t next; /* the index of the next instruction */
};

/* Each of the next four functions runs one instruction, and returns whether that was valid. */
static bool load(struct machine *machine, const struct sock_filter *insn)
{
	uint32_t *to = BPF_CLASS(insn->code) == BPF_LD ? &machine->a : &machine->x;
	unsigned int mode = insn->code - BPF_CLASS(insn->code);

	if (mode == BPF_ABS && insn->k <= sizeof(*machine->data) - sizeof(*to))
		memcpy(to, (const char *)machine->data + insn->k, sizeof(*to));
	else if (mode == BPF_MEM && insn->k < BPF_MEMWORDS)
		*to = machine->memory[insn->k];
	else if (mode == BPF_LEN)
		*to = sizeof(*machine->data);
	else if (mode == BPF_IMM)
		*to = insn->k;
	else
		return false;
	return true;
}

static bool calculate(unsigned int operation, uint32_t *a, uint32_t b)
{
	if (operation == BPF_ADD)
		*a += b;
	else if (operation == BPF_SUB)
		*a -= b;
	else if (operation == BPF_MUL)
		*a *= b;
	else if (operation == BPF_DIV && b)
		*a /= b;
	else if (operation == BPF_OR)
		*a |= b;
	else if (operation == BPF_AND)
		*a &= b;
	else if (operation == BPF_XOR)
		*a ^= b;
	else if (operation == BPF_LSH)
		*a <<= b % 32;
	else if (operation == BPF_RSH)
		*a >>= b % 32;
	else if (operation == BPF_NEG)
		*a = -*a;
	else
		return false;
	return true;
}

static bool jump(struct machine *machine, const struct sock_filter *insn, uint32_t b)
{
	unsigned int test = BPF_OP(insn->code);
	uint32_t a = machine->a;
	bool is_true = (test == BPF_JEQ && a == b) || (test == BPF_JGT && a > b) ||
		       (test == BPF_JGE && a >= b) || (test == BPF_JSET && a & b);

	machine->next += test == BPF_JA ? insn->k : is_true ? insn->jt : insn->jf;
	return test <= BPF_JSET;
}

static bool execute(struct machine *machine, const struct sock_filter *insn)
{
	uint32_t operand = BPF_SRC(insn->code) == BPF_X ? machine->x : insn->k;
	unsigned int class = BPF_CLASS(insn->code);

	if (insn->code > UINT8_MAX)
		return false;
	if (class == BPF_LD || class == BPF_LDX)
		return load(machine, insn);
	if (class == BPF_ALU)
		return calculate(BPF_OP(insn->code), &machine->a, operand);
	if (class == BPF_JMP)
		return jump(machine, insn, operand);
	if ((insn->code == BPF_ST || insn->code == BPF_STX) && insn->k < BPF_MEMWORDS)
		machine->memory[insn->k] = insn->code == BPF_ST ? machine->a : machine->x;
	else if (insn->code == (BPF_MISC | BPF_TAX))
		machine->x = machine->a;
	else if (insn->code == (BPF_MISC | BPF_TXA))
		machine->a = machine->x;
	else
		return false;
	return true;
}

/* Jumps go only forward, so this always ends. */
static uint32_t run(const struct sock_fprog *program, const struct seccomp_data *data)
{
	struct machine machine = { .data = data };

	while (machine.next < program->len) {
		const struct sock_filter *insn = &program->filter[machine.next++];

		if (insn->code == (BPF_RET | BPF_K) || insn->code == (BPF_RET | BPF_A))
			return BPF_RVAL(insn->code) == BPF_A ? machine.a : insn->k;
		if (!execute(&machine, insn))
			break;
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
		struct sock_filter *instructions = cli_must(calloc(len, sizeof(*instructions)));

		/* If this fails, the instructions stay zeros, and that program allows nothing. */
		hp_sys(ptrace, GET_FILTER, tid, filters->count, instructions);
		*cli_append(filters->items, filters->count) =
			(struct sock_fprog){ len, instructions };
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
 * We make the call ourselves, with arguments that make it fail. A filter that kills then ends us,
 * and not the other process. rt_sigreturn cannot be tried, but every signal handler needs it.
 */
static bool is_allowed_here(long number)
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
	return !filters->are_ours || is_allowed_here(number);
}
