# Unit tests (cmocka) and system tests (pytest, on the real binaries).

UNIT_TESTS := $(patsubst tests/unit/%.c,$(B)/tests/unit/%,$(wildcard tests/unit/*.c))
PYTEST = HP_BUILD=$(abspath $(B)) PYTHONDONTWRITEBYTECODE=1 $(PYTHON) -m pytest $(PYTEST_FLAGS)

.PHONY: check check-unit check-system fixtures

check: check-unit check-system ## run the unit and system tests; as root, borrows pool pages

check-unit: $(UNIT_TESTS)
	@set -e; for test in $^; do $$test; done

# Fragments add the programs and libraries that system tests run to `fixtures`, under $(B)/tests.
check-system: all fixtures
	$(PYTEST) tests/system

$(B)/obj/tests/unit/%.o: HP_CFLAGS += -Wno-write-strings

$(B)/tests/unit/%: $(B)/obj/tests/unit/%.o $(INTERNAL)
	@mkdir -p $(@D)
	$(LINK) $(SANITIZER) $^ $(TOOL_LIBS) -lcmocka -o $@
