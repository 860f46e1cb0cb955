# The library that is preloaded into programs. It is compiled separately, with no
# sanitizer's library, no fortified calls, and no link-time optimisation across the assembler stubs.

# On arm64, libgcc's outlined atomics have a constructor, which would run after our first hook.
# Evaluated late, since `make deps` may only just have installed the compiler.
INLINE_ATOMICS = $(shell $(CC) -mno-outline-atomics -Werror -E -xc /dev/null >/dev/null 2>&1 && \
	echo -mno-outline-atomics)
# With SANITIZE=undefined, a check that fails is an illegal instruction, which needs no library.
TRAPS := $(if $(findstring undefined,$(SANITIZE)),-fsanitize=undefined \
	-fsanitize-undefined-trap-on-error)
RUNTIME_CFLAGS = -DHP_IN_PRELOAD -U_FORTIFY_SOURCE -fno-lto -fno-stack-protector $(INLINE_ATOMICS) \
	$(TRAPS)
# Each segment costs every process a system call and a page fault, so there are only two.
RUNTIME_LDFLAGS := -shared -nostartfiles -Wl,-z,defs,-z,nodelete,-z,noseparate-code,-Bsymbolic \
	-Wl,--sort-section=name

runtime_objects = $(patsubst %.c,$(B)/obj/runtime/%.o,$(wildcard $(1)))

all: $(B)/lib/libhp-preload.so

$(B)/obj/runtime/%.o: %.c Makefile | $(AFTER_DEPS)
	@mkdir -p $(@D)
	$(COMPILE) $(RUNTIME_CFLAGS) -c $< -o $@

$(B)/obj/runtime/preload/string.o: RUNTIME_CFLAGS += -fno-builtin

$(B)/lib/libhp-preload.so: $(call runtime_objects,preload/*.c $(RUNTIME_SOURCES))
	@mkdir -p $(@D)
	$(LINK) $(RUNTIME_LDFLAGS) -Wl,-soname,$(@F) $^ -o $@
	$(call say,ALIGN $@)scripts/set-load-align $@
