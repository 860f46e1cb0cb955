# Formatters and linters over every file that git knows, tests included.

tracked = $(shell git ls-files --cached --others --exclude-standard $(1))
SHELL_SCRIPTS = $(shell grep -lE '^\#!.*[/ ](ba)?sh$$|^\# shellcheck shell' $(call tracked,))
TYPED_PYTHON = $(filter-out tests/%,$(call tracked,'*.py'))

.PHONY: lint format deps-lint

deps-lint:
	@scripts/install-deps scripts/lint.deps

lint: all ## check the includes and the docs; run clang-format, clang-tidy, shellcheck, flake8, mypy and mandoc
	$(call say,LINT includes)scripts/check-includes \
		$(filter-out tests/% bench/% examples/%,$(call tracked,'*.c' '*.h'))
	$(call say,LINT docs and scripts)$(PYTEST) -q tests/lint
	$(call say,LINT clang-format)clang-format --dry-run --Werror $(call tracked,'*.c' '*.h' '*.cc')
	$(call say,LINT clang-tidy)printf '%s\n' $(call tracked,'*.c') | xargs -P "$$(nproc)" -I{} \
		clang-tidy --quiet {} -- $(HP_CPPFLAGS) -Ilibhp -std=gnu11 -fno-caret-diagnostics
	$(call say,LINT shellcheck)shellcheck -x $(SHELL_SCRIPTS)
	$(call say,LINT flake8)$(PYTHON) -m flake8
	$(call say,LINT mypy)$(PYTHON) -m mypy $(TYPED_PYTHON)
	$(call say,LINT mandoc)mandoc -Tlint $(call tracked,'man/*')

format: ## rewrite the C files in the project's form
	@clang-format -i $(call tracked,'*.c' '*.h' '*.cc')
