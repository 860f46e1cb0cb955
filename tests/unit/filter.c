/* The evaluator of seccomp filters gives the kernel's answers, for random programs. */
#include <errno.h>
#include <linux/seccomp.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cmocka.h>

#include "hugepagectl/attach/remote/filter.h"
#include "libhp/base/span.h"
#include "libhp/base/sys.h"

#define NR_PROGRAMS 300
#define BODY_LEN 24
#define NR_BITS 32
#define ARGUMENT(index) (offsetof(struct seccomp_data, args) + (index) * sizeof(uint64_t))
#define PICK(array) ((array)[random() % HP_ARRAY_SIZE(array)])

/* Any other call is allowed. The kernel wants each word of memory written before it is read. */
static const struct sock_filter head[] = {
	BPF_STMT(BPF_LD | BPF_ABS, offsetof(struct seccomp_data, nr)),
	BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_getpid, 1, 0),
	BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
	BPF_STMT(BPF_ST, 0),
	BPF_STMT(BPF_LD | BPF_ABS, ARGUMENT(0)),
	BPF_STMT(BPF_ST, BPF_MEMWORDS - 1),
	BPF_STMT(BPF_MISC | BPF_TAX, 0),
};

/* The last argument picks a bit of the result, so that 32 calls show all of it. */
static const struct sock_filter tail[] = {
	BPF_STMT(BPF_MISC | BPF_TAX, 0),
	BPF_STMT(BPF_LD | BPF_ABS, ARGUMENT(5)),
	BPF_JUMP(BPF_JMP | BPF_JSET | BPF_X, 0, 1, 0),
	BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
	BPF_STMT(BPF_LD | BPF_IMM, SECCOMP_RET_ALLOW | 7),
	BPF_STMT(BPF_RET | BPF_A, 0),
};

static uint32_t any_word(void)
{
	static const uint32_t edges[] = { 0, 1, 2, 31, 32, 33, INT32_MAX, 1U << 31, UINT32_MAX };

	return random() % 2 ? PICK(edges) : (uint32_t)random() * 3;
}

static struct sock_filter any_calculation(void)
{
	static const uint16_t operations[] = { BPF_ADD, BPF_SUB, BPF_MUL, BPF_DIV, BPF_OR,
					       BPF_AND, BPF_XOR, BPF_LSH, BPF_RSH, BPF_NEG };
	uint16_t operation = PICK(operations);
	uint32_t k = any_word();

	if (operation != BPF_NEG && random() % 2)
		return (struct sock_filter)BPF_STMT(BPF_ALU | operation | BPF_X, 0);
	if (operation == BPF_LSH || operation == BPF_RSH)
		k %= 32;
	return (struct sock_filter)BPF_STMT(BPF_ALU | operation,
					    operation == BPF_DIV && !k ? 1 : k);
}

/* @nr_after instructions of the body follow this one. */
static struct sock_filter any_instruction(size_t nr_after)
{
	static const uint16_t tests[] = { BPF_JEQ, BPF_JGT, BPF_JGE, BPF_JSET };
	uint16_t load = random() % 2 ? BPF_LD : BPF_LDX, source = random() % 2 ? BPF_K : BPF_X;
	uint32_t word = random() % 2 ? 0 : BPF_MEMWORDS - 1,
		 reach = nr_after < 3 ? nr_after + 1 : 3;
	const struct sock_filter choices[] = {
		BPF_STMT(BPF_LD | BPF_ABS, ARGUMENT(0) + random() % 10 * 4),
		BPF_STMT(BPF_LD | BPF_ABS, random() % 2 * 4),
		BPF_STMT(load | (random() % 2 ? BPF_IMM : BPF_LEN), any_word()),
		BPF_STMT(load | BPF_MEM, word),
		BPF_STMT(random() % 2 ? BPF_ST : BPF_STX, word),
		BPF_STMT(BPF_MISC | (random() % 2 ? BPF_TAX : BPF_TXA), 0),
		BPF_STMT(BPF_JMP | BPF_JA, random() % reach),
		BPF_JUMP(BPF_JMP | PICK(tests) | source, any_word(), random() % reach,
			 random() % reach),
	};

	return random() % 2 ? any_calculation() : PICK(choices);
}

/* The bits for which the call is allowed. None when a division by zero kills the caller. */
static uint32_t ask_kernel(const struct sock_fprog *program, const long args[6])
{
	uint32_t bits = 0;
	int ends[2], status;
	pid_t child;

	assert_int_equal(pipe(ends), 0);
	child = fork();
	if (child == 0) {
		if (prctl(PR_SET_DUMPABLE, 0L) || prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) ||
		    prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, program))
			_exit(1);
		for (int i = 0; i < NR_BITS; i++)
			if (hp_sys(getpid, args[0], args[1], args[2], args[3], args[4], 1L << i) >
			    0)
				bits |= 1U << i;
		_exit(write(ends[1], &bits, sizeof(bits)) < 0);
	}
	close(ends[1]);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(status == 0 || WTERMSIG(status) == SIGSYS);
	assert_int_equal(read(ends[0], &bits, sizeof(bits)), status ? 0 : sizeof(bits));
	close(ends[0]);
	return bits;
}

static uint32_t ask_evaluator(struct sock_fprog *program, long args[6])
{
	uint32_t bits = 0;

	for (int i = 0; i < NR_BITS; i++) {
		args[5] = 1L << i;
		if (filters_allow(&(struct filters){ program, 1, false }, SYS_getpid, args, 0))
			bits |= 1U << i;
	}
	return bits;
}

static void random_programs_allow_what_the_kernel_allows(void **state)
{
	struct sock_filter all[HP_ARRAY_SIZE(head) + BODY_LEN + HP_ARRAY_SIZE(tail)];
	struct sock_filter *body = all + HP_ARRAY_SIZE(head);
	struct sock_fprog program = { HP_ARRAY_SIZE(all), all };

	(void)state;
	/* A kernel that has filters gets as far as the bad address. */
	if (prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, NULL) && errno != EFAULT)
		skip();
	memcpy(all, head, sizeof(head));
	memcpy(body + BODY_LEN, tail, sizeof(tail));
	for (unsigned int seed = 1; seed <= NR_PROGRAMS; seed++) {
		long args[6] = { 0 };

		srandom(seed);
		for (size_t i = 0; i < 5; i++)
			args[i] = (long)((uint64_t)any_word() << 32 | any_word());
		for (size_t i = 0; i < BODY_LEN; i++)
			body[i] = any_instruction(BODY_LEN - 1 - i);
		if (ask_kernel(&program, args) != ask_evaluator(&program, args))
			fail_msg("the answers differ for the seed %u", seed);
	}
}

static void an_unknown_instruction_refuses_the_call(void **state)
{
	const struct sock_filter unknown[] = {
		BPF_STMT(BPF_ALU | BPF_MOD, 3),
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, 0),
		BPF_STMT(BPF_LD | BPF_ABS, sizeof(struct seccomp_data)),
		BPF_STMT(BPF_ST, BPF_MEMWORDS),
		BPF_STMT(BPF_JMP | BPF_JA, 1),
	};
	struct sock_filter all[] = { BPF_STMT(BPF_ST, 0), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW) };
	struct filters filters = { &(struct sock_fprog){ 2, all }, 1, false };
	const long args[6] = { 0 };

	(void)state;
	assert_true(filters_allow(&filters, SYS_getpid, args, 0));
	for (size_t i = 0; i < HP_ARRAY_SIZE(unknown); i++) {
		all[0] = unknown[i];
		assert_false(filters_allow(&filters, SYS_getpid, args, 0));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_programs_allow_what_the_kernel_allows),
		cmocka_unit_test(an_unknown_instruction_refuses_the_call),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
