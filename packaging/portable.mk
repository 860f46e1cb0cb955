# The tarball and the wheel. Both hold one tree, which needs nothing but glibc 2.28.

ARCH := $(shell uname -m)
DEBIAN_ARCH_x86_64 := amd64
DEBIAN_ARCH_aarch64 := arm64
DEBIAN_ARCH = $(or $(DEBIAN_ARCH_$(ARCH)),$(error ARCH is x86_64 or aarch64, not $(ARCH)))
# The libraries of Debian 11 use nothing that is newer than glibc 2.28. Those of Debian 12 do.
BUNDLE_SUITE := bullseye
OLDEST_GLIBC := 2.28

PORTABLE := $(B)/portable/$(ARCH)
SYSROOT := $(abspath $(PORTABLE))/sysroot
# A cross compiler looks at its own, newer glibc before the sysroot, so the paths are named too.
PORTABLE_CC = $(ARCH)-linux-gnu-gcc --sysroot=$(SYSROOT) -B$(SYSROOT)/usr/lib/$(ARCH)-linux-gnu \
	-isystem $(SYSROOT)/usr/include/$(ARCH)-linux-gnu -isystem $(SYSROOT)/usr/include
# Only the tools look in this directory. An RPATH, unlike a RUNPATH, wins over LD_LIBRARY_PATH.
BUNDLE_DIR := lib/libhp-tools
# The wheel has them in libexec; see libhp_wheel.py.
BUNDLE_LDFLAGS := -Wl,--disable-new-dtags,-rpath,\$$$$ORIGIN/../$(BUNDLE_DIR):\$$$$ORIGIN/../libexec/libhp-tools

.PHONY: dist wheel portable-tree tools-tree

dist: portable-tree ## make build/libhp-*.tar.gz, which runs anywhere; on Debian; takes ARCH=aarch64
	$(call say,TAR $(B)/$(DIST)-linux-$(ARCH).tar.gz)$(PACK) --sort name -C $(PORTABLE) \
		-cf $(B)/$(DIST)-linux-$(ARCH).tar.gz libhp

wheel: portable-tree ## make build/libhp-*.whl, with the same files
	@$(PYTHON) -B packaging/portable/libhp_wheel.py $(PORTABLE)/libhp \
		manylinux_$(subst .,_,$(OLDEST_GLIBC))_$(ARCH) $(B)

portable-tree: $(PORTABLE)/sysroot.done
	@$(MAKE) --no-print-directory tools-tree B=$(PORTABLE)/build TREE=$(PORTABLE)/libhp SANITIZE= \
		CC='$(PORTABLE_CC)' AR=$(ARCH)-linux-gnu-ar TOOL_LDFLAGS='$(BUNDLE_LDFLAGS)' LDFLAGS= \
		CPPFLAGS=-D_FORTIFY_SOURCE=2 CFLAGS='-O2 -fstack-protector-strong'
	$(call say,BUNDLE $(PORTABLE)/libhp)packaging/portable/bundle $(SYSROOT) $(PORTABLE)/libhp \
		$(BUNDLE_DIR) $(OLDEST_GLIBC)

# Absolute symlinks would lead the linker to this machine's libraries.
$(PORTABLE)/sysroot.done: | $(AFTER_DEPS)
	@command -v $(ARCH)-linux-gnu-gcc >/dev/null || \
		{ echo "dist: no $(ARCH)-linux-gnu-gcc; it needs Debian's gcc for $(DEBIAN_ARCH)" >&2; exit 1; }
	$(call say,GET $(SYSROOT))SUITE=$(BUNDLE_SUITE) scripts/unpack-debs $(DEBIAN_ARCH) $(SYSROOT) \
		base-files libc6-dev libelf-dev libjansson-dev libinih-dev
	@find $(SYSROOT)/usr/lib* -lname '/*' \
		-exec sh -c 'ln -sfnr "$$0$$(readlink "$$1")" "$$1"' $(SYSROOT) {} ';'
	@touch $@

# An install in TREE, without the C API, which would bring libelf into programs, and without units.
tools-tree:
	@rm -rf $(or $(TREE),$(error tools-tree needs TREE))
	@$(MAKE) -s install DESTDIR=$(TREE) PREFIX=/. LIBDIR=/./lib
	@cd $(TREE) && rm -r include lib/libhp.* lib/pkgconfig lib/systemd
