#include "hugepagectl/attach/trace/cpu.h"

#include <sys/ptrace.h>
#include <sys/uio.h>

size_t cpu_get_set(pid_t tid, long type, void *buffer, size_t len)
{
	struct iovec all = { buffer, len };

	return ptrace(PTRACE_GETREGSET, tid, type, &all) ? 0 : all.iov_len;
}

bool cpu_put_set(pid_t tid, long type, const void *buffer, size_t len)
{
	struct iovec all = { (void *)buffer, len };

	return ptrace(PTRACE_SETREGSET, tid, type, &all) == 0;
}
