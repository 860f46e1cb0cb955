/*
 * The evaluator of seccomp filters, on any program. The input is a system call's number and
 * arguments, and then the instructions. tests/unit/filter.c compares its answers with the kernel's.
 */
#include <assert.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <string.h>

#include "hugepagectl/attach/remote/filter.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct call {
	long number, args[6];
};

static bool allows(struct sock_fprog *programs, size_t count, const struct call *call)
{
	return filters_allow(&(struct filters){ programs, count, false }, call->number, call->args,
			     0x1000);
}

/* With every return turned into a refusal, no path through the program may allow the call. */
static void refuse_everywhere(const struct sock_fprog *program)
{
	for (size_t i = 0; i < program->len; i++)
		if (BPF_CLASS(program->filter[i].code) == BPF_RET)
			program->filter[i] =
				(struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	struct sock_fprog programs[2] = { { 1, &allow } }, *program = &programs[1];
	struct call call;

	if (size < sizeof(call) + sizeof(allow) || size > BPF_MAXINSNS * sizeof(allow))
		return 0;
	memcpy(&call, data, sizeof(call));
	program->len = (size - sizeof(call)) / sizeof(allow);
	program->filter = calloc(program->len, sizeof(allow));
	assert(program->filter);
	memcpy(program->filter, data + sizeof(call), program->len * sizeof(allow));
	assert(allows(programs, 2, &call) == allows(program, 1, &call));
	refuse_everywhere(program);
	assert(!allows(programs, 2, &call));
	free(program->filter);
	return 0;
}
