# Real programs from the distribution's packages, with and without the runtime.

.PHONY: check-real deps-real

deps-real: ## install the programs that check-real runs
	@scripts/install-deps scripts/build.deps tests/real/real.deps

check-real: all fixtures | $(filter deps-real,$(MAKECMDGOALS)) ## run clang, PyTorch, PostgreSQL and more on huge pages; needs root
	$(PYTEST) tests/real
