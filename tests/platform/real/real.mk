# Real programs from the distribution's packages, with and without the runtime.

REAL := $(B)/real

# Other users must be able to read it, and conda environments cannot be moved.
CONDA_ENV ?= /var/tmp/libhp-conda

.PHONY: check-real check-conda deps-real

deps-real: ## install the programs that check-real runs, apart from micromamba
	@scripts/install-deps scripts/build.deps tests/platform/real/real.deps
	@$(MAKE) -s $(REAL)/python/bin/pystack $(if $(shell command -v apt-get),$(REAL)/prometheus/usr/bin/promtool)

check-real: all fixtures | $(filter deps-real,$(MAKECMDGOALS)) ## run clang, PyTorch, PostgreSQL and more on huge pages; needs root
	$(PYTEST) tests/platform/real

check-conda: all fixtures ## run the README and the recipes on conda-forge's PyTorch; needs root and micromamba
	[ -d $(CONDA_ENV) ] || micromamba create -qy -p $(CONDA_ENV) --always-copy --override-channels \
		-c conda-forge pytorch-cpu python=3.12
	HP_CONDA=$(CONDA_ENV) $(PYTEST) tests/platform/real/test_manual_commands.py

$(REAL)/python/bin/pystack:
	@command -v micromamba >/dev/null || \
		{ echo "deps-real: put micromamba in PATH; it fetches py-spy and pystack" >&2; exit 1; }
	rm -rf $(REAL)/python
	micromamba create -qy -p $(abspath $(REAL))/python --override-channels -c conda-forge \
		py-spy pystack

# Only unpacked, since installing the package would start its server.
$(REAL)/prometheus/usr/bin/promtool:
	ONLY='^prometheus$$' scripts/unpack-debs "$$(dpkg --print-architecture)" $(REAL)/prometheus prometheus
