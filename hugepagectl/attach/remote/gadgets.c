#include "hugepagectl/attach/remote/gadgets.h"

#include <string.h>
#include <sys/mman.h>

#include "libhp/base/string.h"

#define READ_SIZE 16384

static bool has_all(const struct cpu_gadgets *gadgets)
{
	return gadgets->at[GADGET_CALL] && gadgets->at[GADGET_SIGRETURN];
}

static void search(struct remote *remote, struct hp_span span)
{
	struct cpu_gadgets *gadgets = &remote->gadgets;
	unsigned char bytes[READ_SIZE];

	for (uintptr_t at = span.start; at < span.end && !has_all(gadgets); at += READ_SIZE) {
		size_t len = span.end - at < READ_SIZE ? span.end - at : READ_SIZE;

		if (!remote_read(remote, at, bytes, len))
			return;
		for (enum cpu_gadget gadget = 0; gadget < NR_GADGETS; gadget++)
			for (size_t i = 0; !gadgets->at[gadget] && i + CPU_MAX_PATTERN <= len; i++)
				if (cpu_is_gadget(gadget, at + i, bytes + i))
					gadgets->at[gadget] = at + i;
	}
}

bool gadgets_is_system_code(const struct hp_mapping *mapping)
{
	const char *name = hp_string_base_name(mapping->path);

	return hp_string_starts(name, "libc.so") || hp_string_starts(name, "libc-2.") ||
	       hp_string_starts(name, "ld-") || strcmp(name, "[vdso]") == 0;
}

bool gadgets_are_valid(const struct remote *remote)
{
	unsigned char bytes[CPU_MAX_PATTERN];

	for (enum cpu_gadget gadget = 0; gadget < NR_GADGETS; gadget++) {
		uintptr_t at = remote->gadgets.at[gadget];

		if (!at || !remote_read(remote, at, bytes, sizeof(bytes)) ||
		    !cpu_is_gadget(gadget, at, bytes))
			return false;
	}
	return true;
}

bool gadgets_find(struct remote *remote)
{
	const struct mappings *all = &remote->mappings;

	if (gadgets_are_valid(remote))
		return true;
	remote->gadgets = (struct cpu_gadgets){ 0 };
	/* A static program has them in its own code, which comes first. */
	for (int any_file = 0; any_file <= 1; any_file++)
		for (const struct hp_mapping *each = all->items; each < all->items + all->count;
		     each++)
			if (each->prot == (PROT_READ | PROT_EXEC) &&
			    (any_file ? each->inode != 0 : gadgets_is_system_code(each)))
				search(remote, each->span);
	return has_all(&remote->gadgets);
}
