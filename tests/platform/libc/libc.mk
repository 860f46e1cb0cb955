# The runtime on other C libraries, on x86-64: glibc from conda-forge's sysroots, and musl.

LIBC := $(B)/libc
# Each is BUILT-on-RUNNING: the glibc that the runtime is built for, and the one that it runs on.
LIBC_RUNS ?= 2.28-on-2.17 2.28-on-2.28 2.28-on-2.34 2.28-on-system 2.28-on-2.39 2.34-on-2.34
LIBC_TESTS ?= $(call test_files,alignment backends faults hooks loading locks \
	offsets plugs sandbox short_lived variables writes)

libc_make = HP_SYSROOT=$(abspath $(@D)/sysroot) $(MAKE) -s B=$(@D) SANITIZE= CC=tests/platform/libc/cc

.PHONY: deps-libc check-libc check-musl libc-always

deps-libc: ## install what check-libc needs, apart from micromamba
	@scripts/install-deps scripts/build.deps tests/check.deps tests/platform/libc/libc.deps

check-libc: $(LIBC_RUNS:%=check-glibc-%) check-musl ## run the runtime on other glibcs and on musl

$(LIBC)/%/sysroot:
	@command -v micromamba >/dev/null || \
		{ echo "check-libc: put micromamba in PATH; it fetches glibc $*" >&2; exit 1; }
	rm -rf $(@D)/conda
	micromamba create -qy -p $(abspath $(@D))/conda --override-channels -c conda-forge \
		sysroot_linux-64=$*
	ln -sfn conda/x86_64-conda-linux-gnu/sysroot $@

$(LIBC)/%/runtime: $(LIBC)/%/sysroot libc-always
	+$(libc_make) $(@D)/lib/libhp-preload.so

$(LIBC)/%/fixtures: $(LIBC)/%/sysroot libc-always | $(LIBC)/%/runtime
	+$(libc_make) fixtures

$(LIBC)/system/fixtures: fixtures ;

define libc_run
.PHONY: check-glibc-$(1)-on-$(2)
check-glibc-$(1)-on-$(2): $(TOOLS) $(LIBC)/$(1)/runtime $(LIBC)/$(2)/fixtures
	@tests/platform/libc/run-tests $(B) $(1) $(2) $(PYTHON) -m pytest -q -p tests.platform.libc.plugin $$(PYTEST_FLAGS) \
		tests/platform/libc/test_glibc.py $$(LIBC_TESTS)
endef
libc_rule = $(call libc_run,$(word 1,$(1)),$(word 2,$(1)))
$(foreach run,$(LIBC_RUNS),$(eval $(call libc_rule,$(subst -on-, ,$(run)))))

check-musl: all fixtures | $(filter deps-libc,$(MAKECMDGOALS))
	$(MAKE) -s B=$(LIBC)/musl SANITIZE= CC=musl-gcc \
		$(addprefix $(LIBC)/musl/,lib/libhp-preload.so tests/host-linked tests/libother.so)
	$(PYTEST) -q tests/platform/libc/test_musl.py
