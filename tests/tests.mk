# Unit tests (cmocka) and system tests (pytest, on the real binaries).

UNIT_TESTS := $(patsubst tests/unit/%.c,$(B)/tests/unit/%,$(wildcard tests/unit/*.c))
SYSTEM_TESTS := tests/runtime tests/edit tests/ctl tests/api
PYTEST = HP_BUILD=$(abspath $(B)) PYTHONDONTWRITEBYTECODE=1 $(PYTHON) -m pytest $(PYTEST_FLAGS)

# $(call test_files,hooks attach) finds test_hooks.py and test_attach.py in their folders.
test_files = $(foreach name,$(1),$(or $(wildcard tests/*/test_$(name).py),$(error no test_$(name).py)))

.PHONY: check check-unit check-system fixtures

check: check-unit check-system ## run the unit and system tests; as root, borrows pool pages

check-unit: $(UNIT_TESTS)
	@set -e; for test in $^; do $$test; done

# Fragments add the programs and libraries that system tests run to `fixtures`, under $(B)/tests.
check-system: all fixtures
	$(PYTEST) $(SYSTEM_TESTS)

$(B)/obj/tests/unit/%.o: HP_CFLAGS += -Wno-write-strings

$(B)/tests/unit/%: $(B)/obj/tests/unit/%.o $(INTERNAL)
	@mkdir -p $(@D)
	$(LINK) $(SANITIZER) $^ $(TOOL_LIBS) -lm -lcmocka -o $@
