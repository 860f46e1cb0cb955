# One non-recursive build; all output goes under $(B). See `make help`.

VERSION := 0.2.0
B := build
unexport B
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib

CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config
# Distribution packages put pytest and torch in the system's Python, whatever is first in PATH.
PYTHON ?= /usr/bin/python3

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	-Wundef -Wwrite-strings -Wpointer-arith $(if $(WERROR),-Werror)
HP_CPPFLAGS := -I. -D_GNU_SOURCE -DHP_VERSION='"$(VERSION)"'
HP_CFLAGS := -std=gnu11 -fPIC -fvisibility=hidden -ffunction-sections -fdata-sections $(WARNINGS)
HP_LDFLAGS := -Wl,-z,relro,-z,now,--gc-sections,--as-needed
# SANITIZE=address,undefined instruments the tools, libhp and the unit tests; see preload.mk too.
SANITIZER := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all)

# A recipe line that starts with one of these prints one short line, or with V=1 its whole command.
IS_SILENT := $(findstring s,$(firstword -$(MAKEFLAGS)))
say = $(if $(filter 1,$(V)),,@$(if $(IS_SILENT),,echo '  $(1)';))
SAY_CC = $(call say,CC $<)
SAY_LD = $(call say,LD $@)
SAY_AR = $(call say,AR $@)

COMPILE = $(SAY_CC)$(CC) $(HP_CPPFLAGS) $(CPPFLAGS) $(HP_CFLAGS) $(CFLAGS) -MMD -MP
LINK = $(SAY_LD)$(CC) $(CFLAGS) $(HP_LDFLAGS) $(LDFLAGS)
# Members are appended, since files in two folders may have one name.
ARCHIVE = $(SAY_AR)rm -f $@ && $(AR) qcs $@ $^
objects = $(patsubst %.c,$(B)/obj/%.o,$(wildcard $(1)))

# What runs inside other people's processes, and so links libc alone.
RUNTIME_SOURCES := $(wildcard $(patsubst %,libhp/%/*.c,base text settings plan conf headers memory cache profile undo remap loader))
INTERNAL_SOURCES := $(wildcard libhp/*/*.c hugepagectl/*/*.c hugepagectl/*/*/*.c)
# What the tools and the unit tests link; each takes only the members that it calls.
INTERNAL := $(B)/obj/libhp-internal.a
# Not libm, which would take a fifth of the start-up of `run` to load.
TOOL_LIBS := -lelf -ljansson -linih -ldl -pthread
TOOLS := $(B)/bin/hugepageedit $(B)/bin/hugepagectl

.PHONY: all help demo clean deps FORCE
.SECONDARY:
.DELETE_ON_ERROR:

all: $(TOOLS) ## build the tools and the libraries; V=1 shows the commands

help: ## list the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1|/p' $(filter-out %.d,$(MAKEFILE_LIST)) | \
		awk -F'|' '{ printf "  %-16s %s\n", $$1, $$2 }'

demo: all ## mark a copy of LLVM's library and run clang on it; needs no pool
	@scripts/demo $(B)

clean: ## remove everything that was built
	rm -rf $(B)

deps: ## install what building and `make check` need, with apt or dnf
	@scripts/install-deps scripts/build.deps tests/check.deps

# `make -j deps check` must not compile before the headers are there.
AFTER_DEPS := $(filter deps,$(MAKECMDGOALS))

$(B)/obj/%.o: %.c Makefile | $(AFTER_DEPS)
	@mkdir -p $(@D)
	$(COMPILE) $(SANITIZER) -c $< -o $@

# hugepagectl finds the preload relative to itself, so an installed tree can be moved.
LIBDIR_FROM_BIN := $(shell realpath -ms --relative-to='$(PREFIX)/bin' '$(LIBDIR)')
$(B)/obj/hugepagectl/spawn/locate.o: HP_CPPFLAGS += -DHP_LIBDIR_FROM_BIN='"$(LIBDIR_FROM_BIN)"'
$(B)/obj/hugepagectl/spawn/locate.o: $(B)/obj/libdir
$(B)/obj/libdir: FORCE
	@mkdir -p $(@D)
	@echo '$(LIBDIR_FROM_BIN)' | cmp -s - $@ || echo '$(LIBDIR_FROM_BIN)' > $@

$(INTERNAL): $(call objects,$(INTERNAL_SOURCES))
	$(ARCHIVE)

$(B)/bin/hugepageedit: $(call objects,hugepageedit/*.c)
$(B)/bin/hugepagectl: $(call objects,hugepagectl/*.c)
$(TOOLS): $(INTERNAL)
	@mkdir -p $(@D)
	$(LINK) $(TOOL_LDFLAGS) $(SANITIZER) $(filter %.o,$^) $(INTERNAL) $(TOOL_LIBS) -o $@

include $(wildcard libhp/*.mk preload/*.mk) tests/tests.mk
include $(wildcard tests/*/*.mk tests/*/*/*.mk bench/*.mk scripts/*.mk packaging/*.mk)
-include $(shell find $(B)/obj $(B)/tests -name '*.d' -type f 2>/dev/null)
